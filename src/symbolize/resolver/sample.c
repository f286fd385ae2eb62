/* From a sample's addresses to its stack and context in the recording. */
#include "sample.h"

#include <string.h>

#include "links.h"
#include "user_stack.h"
#include "waits.h"

#define PREFETCH_BYTES 2048

static const struct source_message *source_of(const struct resolver *resolver,
					      const struct sample_message *sample)
{
	return &resolver->sources.data[sample->source - 1];
}

/* A source without stacks may give a caller all the same, which only tells idle from work. */
static bool has_stacks(const struct resolver *resolver, const struct sample_message *sample)
{
	return source_of(resolver, sample)->flags & SOURCE_HAS_STACKS;
}

static size_t kernel_gap(struct resolver *resolver, const struct sample_message *sample)
{
	return sample->mode == MODE_KERNEL && has_stacks(resolver, sample)
		       ? host_kernel_find_gap(&resolver->kernel, sample)
		       : SIZE_MAX;
}

static void add_kernel_frames(struct resolver *resolver, const struct sample_message *sample,
			      struct frames *frames)
{
	const size_t count = has_stacks(resolver, sample) ? sample->inner_frames : 1;
	const uint64_t time = sample->header.time;
	const uint64_t link = sample->flags & SAMPLE_HAS_LINKS && has_stacks(resolver, sample)
				      ? link_missing_in_kernel(resolver, sample)
				      : 0;
	const size_t gap = kernel_gap(resolver, sample);

	for (size_t i = 0; i < count && i <= gap; i++) {
		uint64_t address = sample->addresses[i] - (i > 0);

		frames_add(frames, host_kernel_locate(&resolver->kernel, address, time), i > 0);
		if (link && i == 0)
			frames_add(frames, host_kernel_locate(&resolver->kernel, link - 1, time),
				   true);
	}
	if (gap < count)
		frames_add(frames, image_locate(&resolver->gap, 0), true);
}

/* The mappings of a task outside the pid namespace are not known, so one frame stands for it. */
static void add_outside_frame(struct resolver *resolver, const struct sample_message *sample,
			      struct frames *frames)
{
	if (sample->mode == MODE_KERNEL && !sample->user_frames && !sample_stack_copy(sample))
		return;
	frames_add(frames, image_locate(&resolver->outside, 0), false);
	if (has_stacks(resolver, sample))
		frames_cut(frames, CUT_NO_MAPPING);
}

static void add_unwound_frames(struct resolver *resolver, const struct sample_message *sample,
			       const struct process *process, struct frames *frames)
{
	if (!recall_frames(resolver, process, sample, frames))
		user_stack_unwind(resolver, process, sample, frames);
}

/* All but the kernel's. */
static void add_program_frames(struct resolver *resolver, const struct sample_message *sample,
			       const struct process *process, struct frames *frames)
{
	const struct stack_copy *copy = sample_stack_copy(sample);

	if (sample->mode == MODE_FOREIGN)
		frames_add(frames, image_locate(&resolver->foreign, 0), false);
	else if (sample->flags & SAMPLE_OUTSIDE_NAMESPACE)
		add_outside_frame(resolver, sample, frames);
	else if (copy)
		add_unwound_frames(resolver, sample, process, frames);
	else if (sample->mode != MODE_KERNEL && sample->pid == NO_NUMBER)
		frames_add(frames, image_locate(&resolver->taskless, sample->addresses[0]), false);
	else
		user_stack_add_chain(resolver, process, sample, frames);
}

bool resolver_is_in_xen(const struct resolver *resolver, const struct sample_message *sample)
{
	return sample->mode == MODE_XEN ||
	       (resolver->on_xen && sample->domain == HOST_DOMAIN &&
		range_has(writer_arch(resolver->writer)->addresses.xen, sample->addresses[0]));
}

/* Where the task is not known, as with xenoprof, the function alone may say so. */
static bool may_be_idle(const struct sample_message *sample)
{
	if (sample->mode != MODE_KERNEL)
		return false;
	return sample->pid == 0 ||
	       (sample->pid == NO_NUMBER && !(sample->flags & SAMPLE_OUTSIDE_NAMESPACE));
}

static enum cut_reason why_source_cut(const struct resolver *resolver,
				      const struct sample_message *sample)
{
	if (!(sample->flags & SAMPLE_CUT) || !has_stacks(resolver, sample))
		return CUT_NONE;
	return sample->cut ?: CUT_KERNEL_DEPTH;
}

static struct context_def context_of(const struct sample_message *sample, const char *comm)
{
	return (struct context_def){ .pid = sample->pid,
				     .tid = sample->tid,
				     .cpu = sample->cpu,
				     .vcpu = sample->vcpu,
				     .comm = comm };
}

static void record_of_host(struct resolver *resolver, const struct sample_message *sample,
			   struct frames *frames, const char *comm)
{
	struct context_def context = context_of(sample, comm);
	const bool is_idle =
		may_be_idle(sample) && host_kernel_is_idling(&resolver->kernel, sample);

	context.flags = is_idle ? CONTEXT_IDLE : 0;
	if (sample->pid && map_get(&resolver->own_processes, sample->pid))
		context.flags |= CONTEXT_OWN;
	/* From inside a pid namespace, kernel threads have the idle task's number. */
	if (sample->flags & SAMPLE_OUTSIDE_NAMESPACE && !is_idle)
		context.pid = context.tid = NO_NUMBER;
	else if (sample->pid == 0 && sample->mode == MODE_KERNEL)
		context.comm = "swapper";
	/* Only now, so that a cut at the root comes first. */
	if (kernel_gap(resolver, sample) != SIZE_MAX)
		frames_cut(frames, CUT_HYPERCALL_PAGE);
	resolver_record(resolver, sample, frames, &context);
}

/* Its program's frames must be found now, while the mappings are those of its time. */
static struct error *wait_for_kernel(struct resolver *resolver, const struct sample_message *sample,
				     const struct process *process, struct frames *frames)
{
	const size_t size = sizeof(*sample) + sample->inner_frames * sizeof(*sample->addresses);
	const struct link_registers links = sample_links(sample);
	struct sample_message *kept = arena_alloc(&resolver->waiting_bytes, size + sizeof(links));

	TRY_ALLOC(kept);
	memcpy(kept, sample, size);
	memcpy((uint8_t *)kept + size, &links, sizeof(links));
	kept->header.size = (uint32_t)(size + sizeof(links));
	kept->flags &= (uint8_t)~SAMPLE_HAS_KERNEL_REGISTERS;
	add_program_frames(resolver, sample, process, frames);

	struct waiting_sample waiting = { .sample = kept,
					  .ids = (void *)arena_copy(
						  &resolver->waiting_bytes, frames->ids,
						  frames->count * sizeof(*frames->ids)),
					  .count = frames->count,
					  .cut = frames->cut };

	SET_TEXT(waiting.comm, process_comm(process, sample->tid));
	TRY_ALLOC(waiting.ids && vec_push(&resolver->waiting, waiting));
	return NULL;
}

void resolver_write_waiting(struct resolver *resolver)
{
	vec_each(waiting, &resolver->waiting) {
		struct frames frames;

		frames_init(&frames, resolver->writer, waiting->cut);
		add_kernel_frames(resolver, waiting->sample, &frames);
		for (size_t i = 0; i < waiting->count; i++)
			frames_add_id(&frames, waiting->ids[i]);
		record_of_host(resolver, waiting->sample, &frames, waiting->comm);
	}
	vec_deinit(&resolver->waiting);
	arena_deinit(&resolver->waiting_bytes);
}

static void add_host_frames(struct resolver *resolver, const struct sample_message *sample,
			    const struct process *process, struct frames *frames)
{
	if (sample->mode == MODE_KERNEL)
		add_kernel_frames(resolver, sample, frames);
	add_program_frames(resolver, sample, process, frames);
}

/* The recorder's own threads wait for samples, which says nothing. */
static void add_wait(struct resolver *resolver, const struct sample_message *sample,
		     const struct process *process, struct frames *frames)
{
	struct context_def context = context_of(sample, process_comm(process, sample->tid));

	if (map_get(&resolver->own_processes, sample->pid))
		return;
	context.flags = waits_flags(sample, waits_add_kernel_frames(resolver, sample, frames));
	add_program_frames(resolver, sample, process, frames);
	resolver_record(resolver, sample, frames, &context);
}

/*
 * A poll's weight is time that the vCPU ran before it. One that finds the vCPU just woken, or about
 * to sleep, says nothing of that work, which must stay in the guest's total all the same.
 */
static void record_of_guest(struct resolver *resolver, struct guest_symbols *guest,
			    const struct sample_message *sample, struct frames *frames,
			    struct context_def *context)
{
	if (context->flags & CONTEXT_IDLE &&
	    strcmp(source_of(resolver, sample)->name, "vcpu") == 0 &&
	    !guest_symbols_spins(guest, sample))
		writer_add_loss(
			resolver->writer,
			&(struct loss){ .time = resolver_wall_time(resolver, sample->header.time),
					.source = sample->source,
					.domain = sample->domain,
					.kind = LOSS_UNSAMPLED,
					.ns = sample->weight,
					.reason = UNSAMPLED_BURSTS });
	else
		resolver_record(resolver, sample, frames, context);
}

struct error *resolver_add_sample(struct resolver *resolver, const struct sample_message *sample)
{
	struct guest_symbols *guest = resolver_guest(resolver, sample->domain);
	const struct process *process = guest ? NULL : tasks_find(&resolver->tasks, sample->pid);
	const char *comm = process_comm(process, sample->tid);
	struct context_def context = context_of(sample, comm);
	struct frames frames;

	if (resolver->on_xen && sample->mode == MODE_FOREIGN) {
		domains_add_foreign(resolver, sample);
		return NULL;
	}
	if (guest && source_of(resolver, sample)->flags & SOURCE_OFF_CPU) {
		guest_sleeps_add(guest, resolver->writer, sample,
				 resolver_wall_time(resolver, sample->header.time));
		resolver->totals.samples++;
		return NULL;
	}
	frames_init(&frames, resolver->writer, why_source_cut(resolver, sample));
	if (!guest && source_of(resolver, sample)->flags & SOURCE_OFF_CPU) {
		add_wait(resolver, sample, process, &frames);
		return NULL;
	}
	if (!guest && sample->mode == MODE_KERNEL && host_kernel_is_coming(&resolver->kernel))
		return wait_for_kernel(resolver, sample, process, &frames);
	if (resolver_is_in_xen(resolver, sample))
		frames_add(&frames, hypervisor_locate(&resolver->xen, sample->addresses[0]), false);
	else if (guest)
		guest_symbols_resolve(guest, sample,
				      sample->header.time -
					      source_of(resolver, sample)->drain_interval,
				      &frames, &context);
	else
		add_host_frames(resolver, sample, process, &frames);

	if (guest)
		record_of_guest(resolver, guest, sample, &frames, &context);
	else
		record_of_host(resolver, sample, &frames, comm);
	return NULL;
}

void resolver_expect(const struct resolver *resolver, const struct message *message)
{
	const struct sample_message *sample = (const struct sample_message *)message;

	if (message->type != MESSAGE_SAMPLE || sample->domain != HOST_DOMAIN)
		return;

	const struct stack_copy *copy = sample_stack_copy(sample);
	uint64_t key = sites_key(tasks_find(&resolver->tasks, sample->pid), false);
	size_t first = sample->mode == MODE_KERNEL ? sample->inner_frames : 0;

	for (size_t i = first; !copy && i < (size_t)sample->inner_frames + sample->user_frames; i++)
		__builtin_prefetch(sites_set(&resolver->sites, key,
					     sample->addresses[i] - (i > first), i > first));
	if (!copy || !copy->borrowed)
		return;
	/* The unwinder would wait at every frame, as each tells where the next one is. */
	for (size_t at = 0; at < MIN(copy->ranges[STACK_OF_PROGRAM].size, PREFETCH_BYTES);
	     at += CACHE_LINE_BYTES)
		__builtin_prefetch(copy->borrowed + at, 0, 2);
}

void resolver_record(struct resolver *resolver, const struct sample_message *sample,
		     struct frames *frames, struct context_def *context)
{
	xen_frames_add(resolver, sample, context, frames);
	backends_assign(resolver, sample, context);
	context->source = sample->source;
	context->domain = sample->domain;
	context->cut = frames->cut;
	resolver_write_sample(resolver, sample, frames, context);
	resolver->totals.samples += !(context->flags & CONTEXT_IDLE);
}
