/* Passes each message to the part of the resolver that it concerns. */
#include "sample.h"

#include <xprof/stream/domain_message.h>
#include <xprof/stream/feed.h>

/* Less than this is the time between reading the two clocks, not a step of one. */
#define CLOCK_STEP (5 * NS_PER_MS)

#define MESSAGE_AS(type, message) ((const struct type *)(message))

static void follow_wall_clock(struct resolver *resolver)
{
	uint64_t before = monotonic_ns();
	uint64_t offset = clock_ns(CLOCK_REALTIME) - before;
	bool undisturbed = monotonic_ns() - before < NS_PER_MS;

	if (!resolver->wall_offset ||
	    (undisturbed && offset - resolver->wall_offset + CLOCK_STEP > 2 * CLOCK_STEP))
		resolver->wall_offset = offset;
}

struct error *resolver_create(const struct resolver_options *options, struct resolver **out)
{
	AUTO_FREE struct resolver *resolver = calloc(1, sizeof(*resolver));

	TRY_ALLOC(resolver);
	TRY(sites_init(&resolver->sites, options->wants_huge_pages));
	resolver->options = *options;
	resolver->writer = resolver->dom0.writer = options->writer;
	file_finder_init(&resolver->finder, options->link, options->images);
	resolver->tasks.writer = options->writer;
	resolver->domains.allowance = GUEST_ALLOWANCE;
	file_set_init(&resolver->tasks.files, &resolver->finder, options->unwinds);
	follow_wall_clock(resolver);
	host_kernel_init(&resolver->kernel, &resolver->finder, writer_arch(options->writer));
	resolver->kernel.bpf.has_all_sideband = options->sees_whole_host;
	hypervisor_init(&resolver->xen, &resolver->finder, writer_arch(options->writer));
	frame_chain_init_gap(&resolver->gap, HOST_DOMAIN);
	image_init(&resolver->unmapped, LAYER_USER, HOST_DOMAIN, "[unknown]", UNNAMED_NO_MAPPING);
	image_init(&resolver->taskless, LAYER_USER, HOST_DOMAIN, "[unknown]", UNNAMED_NO_TASK);
	image_init(&resolver->outside, LAYER_USER, HOST_DOMAIN, "[outside]",
		   UNNAMED_OUTSIDE_NAMESPACE);
	image_init(&resolver->foreign, LAYER_KERNEL, HOST_DOMAIN, "[guest]",
		   UNNAMED_VIRTUAL_MACHINE);
	*out = TAKE(resolver);
	return NULL;
}

void resolver_destroy(struct resolver *resolver)
{
	if (!resolver)
		return;
	domains_deinit(resolver);
	dom0_time_deinit(&resolver->dom0);
	vec_deinit(&resolver->sources);
	tasks_deinit(&resolver->tasks);
	map_deinit(&resolver->own_processes);
	sites_deinit(&resolver->sites);
	recall_deinit(&resolver->recall);
	host_kernel_deinit(&resolver->kernel);
	vec_deinit(&resolver->waiting);
	arena_deinit(&resolver->waiting_bytes);
	hypervisor_deinit(&resolver->xen);
	file_finder_deinit(&resolver->finder);
	free(resolver);
}

static void define_source(struct resolver *resolver, const struct source_message *source)
{
	writer_define_source(resolver->writer,
			     &(struct source_def){ .name = source->name,
						   .event = source->event,
						   .unit = source->unit,
						   .period = source->period,
						   .drain_interval = source->drain_interval,
						   .flags = source->flags,
						   .stack_bytes = source->stack_bytes });
}

struct error *resolver_end_part(struct resolver *resolver)
{
	resolver_write_waiting(resolver);
	dom0_time_flush(&resolver->dom0);
	tasks_flush_jit(&resolver->tasks);
	domains_flush_jit(resolver, false);
	return NULL;
}

struct held_samples resolver_held_samples(const struct resolver *resolver)
{
	return (struct held_samples){ resolver->dom0.source, resolver->dom0.held };
}

void resolver_begin_part(struct resolver *resolver)
{
	dom0_time_drop_samples(&resolver->dom0);
	vec_each(source, &resolver->sources)
		define_source(resolver, source);
	domains_begin_part(resolver);
}

static void begin_next_part(struct resolver *resolver, uint64_t time)
{
	writer_next_part(resolver->writer, time + resolver->wall_offset);
	resolver_begin_part(resolver);
}

static struct error *add_source(struct resolver *resolver, const struct source_message *source)
{
	TRY_ALLOC(vec_push(&resolver->sources, *source));
	define_source(resolver, source);

	/* Only a timer that sees all of a CPU's work can add up to Xen's count of it. */
	if (resolver->options.sees_whole_host && !(source->flags & SOURCE_SEES_GUESTS) &&
	    strcmp(source->event, "cpu-clock") == 0) {
		resolver->dom0.source = (uint32_t)resolver->sources.len;
		resolver->dom0.period = source->period;
	}
	return NULL;
}

void resolver_write_sample(struct resolver *resolver, const struct sample_message *sample,
			   const struct frames *frames, struct context_def *context)
{
	struct writer *writer = resolver->writer;

	if (resolver->on_xen && sample->domain == HOST_DOMAIN && context->vcpu == NO_NUMBER)
		context->vcpu = context->cpu;
	if (sample->domain != HOST_DOMAIN)
		domains_note_sample(resolver, sample, frames, context);
	if (context->flags & CONTEXT_IDLE && sample->domain == HOST_DOMAIN &&
	    !resolver->kernel.image.symbols)
		writer_add_note(writer, NOTE(NOTE_IDLE_INCLUDES_INTERRUPTS));

	struct held_sample held = { { .time = sample->header.time + resolver->wall_offset,
				      .weight = sample->weight,
				      .context = writer_intern_context(writer, context) },
				    context->flags & CONTEXT_IDLE ? ACTIVITY_IDLE : ACTIVITY_BUSY };

	if (!dom0_time_weighs(&resolver->dom0, sample->source, context->vcpu)) {
		writer_add_sample_of(writer, &held.sample, frames->ids, frames->count);
		return;
	}
	for (size_t i = frames->count; i-- > 0;)
		held.sample.stack = writer_intern_stack(writer, held.sample.stack, frames->ids[i]);
	dom0_time_hold(&resolver->dom0, context->vcpu, &held);
}

static struct error *add_dom0_time(struct resolver *resolver, struct vcpu_time time)
{
	time.time += resolver->wall_offset;
	TRY_ALLOC(dom0_time_add_interval(&resolver->dom0, &time));
	return NULL;
}

static struct error *prepare(struct resolver *resolver)
{
	const struct resolver_options *options = &resolver->options;

	if (options->images->vmlinux)
		TRY(host_kernel_use_file(&resolver->kernel, options->images->vmlinux));
	if (options->images->xen)
		TRY(hypervisor_use_file(&resolver->xen, options->images->xen));
	TRY(domains_prepare(resolver));
	module_set_poll(&resolver->kernel.modules);
	if (options->expects_kernel)
		host_kernel_load(&resolver->kernel);
	return NULL;
}

static void add_loss(struct resolver *resolver, struct loss loss)
{
	if (loss.kind == LOSS_SOURCE_FULL || loss.kind == LOSS_RING_FULL)
		resolver->totals.lost += loss.count;
	loss.time += resolver->wall_offset;
	writer_add_loss(resolver->writer, &loss);
}

static void add_note(struct resolver *resolver, struct note note)
{
	writer_add_note(resolver->writer, &note);
}

static void add_vcpu_time(struct resolver *resolver, struct vcpu_time time)
{
	time.time += resolver->wall_offset;
	writer_add_vcpu_time(resolver->writer, &time);
}

static void set_origin(struct resolver *resolver, const struct origin *origin)
{
	file_finder_set_origin(&resolver->finder, origin);
	if (origin_is_past(origin))
		resolver->wall_offset = origin->wall_offset;
}

static struct error *add_mapping(struct resolver *resolver, const struct mapping_message *mapping)
{
	if (mapping->pid == NO_NUMBER)
		return module_set_add_recorded(&resolver->kernel.modules, mapping);
	return tasks_add_mapping(&resolver->tasks, mapping,
				 mapping->header.time + resolver->wall_offset);
}

static struct error *update_task(struct resolver *resolver, const struct task_message *task)
{
	if (task->header.type == MESSAGE_FORK && task->pid != task->parent_pid)
		map_remove(&resolver->own_processes, task->pid); /* the pid is in use again */
	return tasks_update(&resolver->tasks, task);
}

struct error *resolver_handle(struct resolver *resolver, const struct message *message)
{
	switch (message->type) {
	case MESSAGE_SAMPLE:
		if (writer_part_is_full(resolver->writer)) {
			TRY(resolver_end_part(resolver));
			begin_next_part(resolver, message->time);
		}
		return resolver_add_sample(resolver, MESSAGE_AS(sample_message, message));
	case MESSAGE_MAPPING:
		return add_mapping(resolver, MESSAGE_AS(mapping_message, message));
	case MESSAGE_KERNEL_SYMBOL:
		return bpf_code_update(&resolver->kernel.bpf,
				       MESSAGE_AS(kernel_symbol_message, message));
	case MESSAGE_END:
		resolver_write_waiting(resolver);
		dom0_time_flush(&resolver->dom0);
		tasks_finish_jit(&resolver->tasks);
		return domains_handle(resolver, message);
	case MESSAGE_COMM:
	case MESSAGE_EXEC:
	case MESSAGE_FORK:
	case MESSAGE_EXIT:
		return update_task(resolver, MESSAGE_AS(task_message, message));
	case MESSAGE_OWN_PROCESS:
		TRY_ALLOC(map_put(&resolver->own_processes, MESSAGE_AS(task_message, message)->pid,
				  1));
		return NULL;
	case MESSAGE_FORGET:
		tasks_forget(&resolver->tasks);
		bpf_code_forget(&resolver->kernel.bpf);
		resolver->kernel.bpf.has_all_sideband = false;
		return NULL;
	case MESSAGE_ORIGIN:
		set_origin(resolver, &MESSAGE_AS(origin_message, message)->origin);
		return NULL;
	case MESSAGE_SOURCE:
		return add_source(resolver, MESSAGE_AS(source_message, message));
	case MESSAGE_HYPERVISOR:
		resolver->on_xen = true;
		resolver->xen.image.def.build_id =
			MESSAGE_AS(hypervisor_message, message)->build_id;
		return NULL;
	case MESSAGE_PREPARE:
		return prepare(resolver);
	case MESSAGE_LOSS:
		add_loss(resolver, MESSAGE_AS(loss_message, message)->loss);
		return NULL;
	case MESSAGE_VCPU_TIME:
		add_vcpu_time(resolver, MESSAGE_AS(vcpu_time_message, message)->vcpu_time);
		return NULL;
	case MESSAGE_DOM0_TIME:
		return add_dom0_time(resolver, MESSAGE_AS(dom0_time_message, message)->time);
	case MESSAGE_NOTE:
		add_note(resolver, note_from_message(message));
		return NULL;
	default:
		return domains_handle(resolver, message);
	}
}

void resolver_tick(struct resolver *resolver, uint64_t time)
{
	const uint64_t wall_offset = resolver->wall_offset;

	if (!origin_is_past(&resolver->finder.origin))
		follow_wall_clock(resolver);
	/* What is held has the old clock's times, and later samples would queue behind it. */
	if (resolver->wall_offset != wall_offset)
		dom0_time_flush(&resolver->dom0);
	tasks_expire(&resolver->tasks, time);
	tasks_update_jit(&resolver->tasks, time);
	module_set_tick(&resolver->kernel.modules, time);
}

uint64_t resolver_wall_time(const struct resolver *resolver, uint64_t message_time)
{
	return message_time + resolver->wall_offset;
}

struct resolver_totals resolver_totals(const struct resolver *resolver)
{
	return resolver->totals;
}
