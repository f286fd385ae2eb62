/* Decides which samples may be in a hypercall, and asks the broker about dom0's code. */
#include <string.h>

#include <xprof/stream/hypercalls.h>

#include "state.h"

void xen_frames_deinit(struct xen_frames *frames)
{
	site_cache_deinit(&frames->host_sites);
	image_deinit(&frames->image.image);
}

struct host_code {
	struct resolver *resolver;
	uint64_t time;
};

static bool find_host_function(void *context, uint64_t address, struct symbol_def *function)
{
	const struct host_code *host = context;
	const struct location location =
		host_kernel_locate(&host->resolver->kernel, address, host->time);

	if (!image_find_symbol(location, function))
		return false;
	function->start += address - location.offset;
	return true;
}

static bool find_host_site(void *context, const struct symbol_def *function, uint64_t address,
			   bool is_return, struct code_site *site)
{
	const struct host_code *host = context;
	const struct request request = { .type = REQUEST_KERNEL_SITE,
					 .address = function->start,
					 .size = function->size,
					 .site = { (uint32_t)(address - function->start),
						   is_return } };
	AUTO_BUFFER struct buffer answer = { 0 };
	AUTO_ERROR struct error *error =
		broker_read(host->resolver->options.link, &request, sizeof(*site), &answer);

	if (error || answer.len != sizeof(*site))
		return false;
	memcpy(site, answer.data, sizeof(*site));
	return true;
}

static bool enables_interrupts(struct host_code *host, uint64_t return_address)
{
	static const char *const names[] = { "xen_force_evtchn_callback", "check_events",
					     "xen_irq_enable_direct",	  "xen_irq_enable",
					     "xen_restore_fl_direct",	  "xen_restore_fl" };
	struct symbol_def function;

	if (!find_host_function(host, return_address - 1, &function))
		return false;
	for (size_t i = 0; i < ARRAY_LEN(names); i++)
		if (strcmp(function.name, names[i]) == 0)
			return true;
	return false;
}

/*
 * A PV kernel that finds an event waiting as it enables interrupts makes an empty hypercall to get
 * it. A tick that was held back lands there, but the time is that of the code which held it back.
 */
static bool blame_interrupts_off(struct host_code *host, const struct sample_message *sample,
				 bool has_stack, struct frames *frames)
{
	size_t depth = 1;

	if (!host_kernel_find_gap(&host->resolver->kernel, sample))
		return false;
	while (depth < sample->inner_frames && enables_interrupts(host, sample->addresses[depth]))
		depth++;
	if (depth == 1)
		return false;
	depth = MIN(depth, sample->inner_frames - 1U);
	if (has_stack) {
		depth = MIN(depth, frames->count - 1);
		frames->count -= depth;
		memmove(frames->ids, frames->ids + depth, frames->count * sizeof(*frames->ids));
		return true;
	}
	frames->count = 0;
	frames_add(frames,
		   host_kernel_locate(&host->resolver->kernel, sample->addresses[depth] - 1,
				      host->time),
		   true);
	return true;
}

static bool find_host_hypercall(struct resolver *resolver, const struct sample_message *sample,
				bool has_stack, struct frames *frames, struct hypercall *hypercall)
{
	struct host_code host = { resolver, sample->header.time };
	const struct kernel_code code = { &resolver->domains.xen_frames.host_sites, &host,
					  find_host_function, find_host_site };
	const struct hypercall_clues clues = { .address = sample->addresses[0],
					       .registers = sample_kernel_registers(sample),
					       .callers = sample->addresses + 1,
					       .caller_count = sample->inner_frames - 1U };
	struct symbol_def function;

	if (!find_host_function(&host, clues.address, &function) ||
	    !is_linux_hypercall_stub(function.name) ||
	    blame_interrupts_off(&host, sample, has_stack, frames))
		return false;
	/* In a hypercall page, that empty one has no caller to tell it by. */
	if (!hypercall_find(&code, &clues, hypercall) ||
	    (hypercall->number == HYPERCALL_XEN_VERSION && !hypercall->argument && clues.registers))
		return false;
	if (hypercall->number == NO_NUMBER && clues.registers && sample_stack_copy(sample))
		hypercall->number =
			hypercall_of_program(clues.registers, sample_stack_copy(sample));
	return true;
}

void xen_frames_add(struct resolver *resolver, const struct sample_message *sample,
		    const struct context_def *context, struct frames *frames)
{
	const struct source_message *source = &resolver->sources.data[sample->source - 1];
	const bool has_stack = source->flags & SOURCE_HAS_STACKS;
	struct hypercall hypercall;

	/* A PMU samples Xen itself. Only a timer or a poll has to wait for a hypercall's end. */
	if (!resolver->on_xen || sample->mode != MODE_KERNEL || !unit_is_time(source->unit) ||
	    context->flags & CONTEXT_IDLE || !frames->count)
		return;

	struct guest_symbols *guest = resolver_guest(resolver, sample->domain);

	if (guest ? guest_find_hypercall(guest, sample, &hypercall)
		  : find_host_hypercall(resolver, sample, has_stack, frames, &hypercall))
		hypercall_add_frame(&resolver->domains.xen_frames.image, hypercall, has_stack,
				    frames);
}
