#include "state.h"

/* Less than this is the time between reading the two clocks, not a step of one. */
#define CLOCK_STEP (5 * NS_PER_MS)

#define MESSAGE_AS(type, message) ((const struct type *)(message))

static void follow_wall_clock(struct resolver *resolver)
{
	uint64_t before = monotonic_ns();
	uint64_t offset = clock_ns(CLOCK_REALTIME) - before;
	bool undisturbed = monotonic_ns() - before < NS_PER_MS;

	if (resolver->options.is_import)
		resolver->wall_offset = resolver->options.wall_offset;
	else if (!resolver->wall_offset ||
		 (undisturbed && offset - resolver->wall_offset + CLOCK_STEP > 2 * CLOCK_STEP))
		resolver->wall_offset = offset;
}

struct error *resolver_create(const struct resolver_options *options, struct resolver **out)
{
	AUTO_FREE struct resolver *resolver = calloc(1, sizeof(*resolver));

	TRY_ALLOC(resolver);
	TRY(sites_init(&resolver->sites, options->is_import));
	resolver->options = *options;
	resolver->writer = options->writer;
	resolver->awaits_kernel = options->awaited_kernel.await;
	resolver->can_tell_idle = true;
	file_finder_init(&resolver->finder, options->link, options->images, options->is_import);
	resolver->tasks.writer = options->writer;
	resolver->tasks.code_files = options->code_files;
	file_set_init(&resolver->tasks.files, &resolver->finder, options->unwinds);
	follow_wall_clock(resolver);
	host_kernel_init(&resolver->kernel, &resolver->finder);
	resolver->kernel.bpf.has_all_news = options->sees_whole_host || options->is_import;
	hypervisor_init(&resolver->xen, &resolver->finder);
	image_init(
		&resolver->unmapped, LAYER_USER, HOST_DOMAIN, "[unknown]",
		"no mapping was known at their addresses, as during an exec or for another user's "
		"or container's process");
	image_init(&resolver->taskless, LAYER_USER, HOST_DOMAIN, "[unknown]",
		   "their source does not say which program ran; perf's table has the host's "
		   "programs");
	image_init(&resolver->foreign, LAYER_KERNEL, HOST_DOMAIN, "[guest]",
		   "perf saw a virtual machine running, and cannot say which or where");
	*out = TAKE(resolver);
	return NULL;
}

void resolver_destroy(struct resolver *resolver)
{
	if (!resolver)
		return;
	domains_deinit(resolver);
	vec_deinit(&resolver->sources);
	resolver_drop_postponed(resolver);
	tasks_deinit(&resolver->tasks);
	sites_deinit(&resolver->sites);
	host_kernel_deinit(&resolver->kernel);
	hypervisor_deinit(&resolver->xen);
	file_finder_deinit(&resolver->finder);
	free(resolver);
}

static void define_source(struct resolver *resolver, const struct source_message *source)
{
	writer_define_source(resolver->writer,
			     &(struct source_def){ source->name, source->event, source->unit,
						   source->period, source->drain_interval,
						   source->flags });
}

void resolver_begin_part(struct resolver *resolver)
{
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
	return NULL;
}

static struct error *prepare(struct resolver *resolver)
{
	const struct resolver_options *options = &resolver->options;

	if (options->images->vmlinux) {
		TRY(resolver_catch_up(resolver));
		TRY(host_kernel_use_file(&resolver->kernel, options->images->vmlinux));
	}
	if (options->images->xen)
		TRY(hypervisor_use_file(&resolver->xen, options->images->xen));
	TRY(domains_prepare(resolver));
	module_set_poll(&resolver->kernel.modules);
	if (options->sees_whole_host)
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

static void add_vcpu_time(struct resolver *resolver, struct vcpu_time time)
{
	time.time += resolver->wall_offset;
	writer_add_vcpu_time(resolver->writer, &time);
}

/* Postponed samples must see the kernel as it was in their time. */
static struct error *before_kernel_changes(struct resolver *resolver)
{
	return resolver->postponed_bytes ? resolver_catch_up(resolver) : NULL;
}

static struct error *add_mapping(struct resolver *resolver, const struct mapping_message *mapping)
{
	if (mapping->pid == NO_NUMBER) {
		TRY(before_kernel_changes(resolver));
		return module_set_add_recorded(&resolver->kernel.modules, mapping);
	}
	return tasks_add_mapping(&resolver->tasks, mapping,
				 mapping->header.time + resolver->wall_offset);
}

struct error *resolver_handle(struct resolver *resolver, const struct message *message)
{
	switch (message->type) {
	case MESSAGE_SAMPLE:
		if (writer_part_is_full(resolver->writer)) {
			TRY(resolver_catch_up(resolver));
			begin_next_part(resolver, message->time);
		}
		return resolver_add_sample(resolver, MESSAGE_AS(sample_message, message));
	case MESSAGE_MAPPING:
		return add_mapping(resolver, MESSAGE_AS(mapping_message, message));
	case MESSAGE_KERNEL_SYMBOL:
		TRY(before_kernel_changes(resolver));
		return bpf_code_update(&resolver->kernel.bpf,
				       MESSAGE_AS(kernel_symbol_message, message));
	case MESSAGE_END:
		tasks_finish_generated(&resolver->tasks);
		return domains_handle(resolver, message);
	case MESSAGE_COMM:
	case MESSAGE_EXEC:
	case MESSAGE_FORK:
	case MESSAGE_EXIT:
		return tasks_update(&resolver->tasks, MESSAGE_AS(task_message, message));
	case MESSAGE_FORGET:
		tasks_forget(&resolver->tasks);
		bpf_code_forget(&resolver->kernel.bpf);
		resolver->kernel.bpf.has_all_news = resolver->options.is_import;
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
	case MESSAGE_NOTE:
		writer_intern_note(resolver->writer, MESSAGE_AS(note_message, message)->text);
		return NULL;
	default:
		return domains_handle(resolver, message);
	}
}

void resolver_tick(struct resolver *resolver, uint64_t time)
{
	follow_wall_clock(resolver);
	tasks_expire(&resolver->tasks, time);
	tasks_update_generated(&resolver->tasks);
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
