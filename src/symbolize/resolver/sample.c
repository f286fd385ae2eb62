/* From a sample's addresses to its stack and context in the recording. */
#include "state.h"

/* What Xen keeps for itself in the address space of a PV domain. */
#define XEN_RANGE_START UINT64_C(0xffff800000000000)
#define XEN_RANGE_END UINT64_C(0xffff880000000000)

struct frames {
	uint32_t ids[STACK_DEPTH_MAX]; /* innermost first */
	size_t count;
	bool cut;
};

static void add_frame(struct resolver *resolver, struct frames *frames, struct location location,
		      bool is_return)
{
	frames->ids[frames->count++] = image_record_frame(resolver->writer, location, is_return);
}

static void add_kernel_frames(struct resolver *resolver, const struct sample_message *sample,
			      struct frames *frames)
{
	for (size_t i = 0; i < sample->inner_frames; i++) {
		uint64_t address = sample->addresses[i] - (i > 0);

		add_frame(resolver, frames,
			  host_kernel_locate(&resolver->kernel, address, sample->header.time),
			  i > 0);
	}
}

/* Code without frame pointers leads the walk astray; what lies beyond that is not shown. */
static void add_user_frames(struct resolver *resolver, const struct process *process, uint64_t time,
			    const uint64_t *addresses, size_t count, struct frames *frames)
{
	for (size_t i = 0; i < count; i++) {
		struct location location;

		if (tasks_locate(&resolver->tasks, process, addresses[i] - (i > 0), time,
				 &location)) {
			add_frame(resolver, frames, location, i > 0);
			continue;
		}
		if (i == 0)
			add_frame(resolver, frames, image_locate(&resolver->unmapped, addresses[0]),
				  false);
		frames->cut |= count > 1;
		return;
	}
}

static void add_host_frames(struct resolver *resolver, const struct sample_message *sample,
			    const struct process *process, struct frames *frames)
{
	uint64_t time = sample->header.time;

	if (sample->mode == MODE_FOREIGN) {
		add_frame(resolver, frames, image_locate(&resolver->foreign, 0), false);
	} else if (sample->mode == MODE_KERNEL) {
		add_kernel_frames(resolver, sample, frames);
		add_user_frames(resolver, process, time, sample->addresses + sample->inner_frames,
				sample->user_frames, frames);
	} else if (sample->pid == NO_NUMBER) {
		add_frame(resolver, frames, image_locate(&resolver->taskless, sample->addresses[0]),
			  false);
	} else {
		add_user_frames(resolver, process, time, sample->addresses, sample->inner_frames,
				frames);
	}
}

static void add_guest_frames(struct resolver *resolver, const struct sample_message *sample,
			     struct guest_symbols *guest, struct frames *frames)
{
	add_frame(resolver, frames, guest_symbols_locate(guest, sample), false);
	for (size_t i = 1; i < sample->inner_frames; i++) {
		struct location location;

		if (!guest_symbols_locate_caller(guest, sample->addresses[i] - 1, &location)) {
			frames->cut = true;
			return;
		}
		add_frame(resolver, frames, location, true);
	}
}

/* With a vPMU, perf delivers Xen's addresses as if they were the host's own. */
static bool is_in_xen(const struct resolver *resolver, const struct sample_message *sample)
{
	uint64_t address = sample->addresses[0];

	return sample->mode == MODE_XEN || (resolver->on_xen && sample->domain == HOST_DOMAIN &&
					    address >= XEN_RANGE_START && address < XEN_RANGE_END);
}

void resolver_add_sample(struct resolver *resolver, const struct sample_message *sample)
{
	struct guest_symbols *guest = resolver->domains.data[sample->domain - 1].guest;
	const struct process *process = guest ? NULL : tasks_find(&resolver->tasks, sample->pid);
	bool idle_task = !guest && sample->pid == 0 && sample->mode == MODE_KERNEL;
	struct frames frames;
	uint32_t stack = 0;

	frames.count = 0;
	frames.cut = sample->flags & SAMPLE_CUT;
	if (is_in_xen(resolver, sample))
		add_frame(resolver, &frames,
			  hypervisor_locate(&resolver->xen, sample->addresses[0]), false);
	else if (guest)
		add_guest_frames(resolver, sample, guest, &frames);
	else
		add_host_frames(resolver, sample, process, &frames);
	while (frames.count)
		stack = writer_intern_stack(resolver->writer, stack, frames.ids[--frames.count]);

	bool idle = idle_task && host_kernel_is_idling(&resolver->kernel, sample->addresses[0]);
	struct context_def context = {
		.source = sample->source,
		.domain = sample->domain,
		.pid = sample->pid,
		.tid = sample->tid,
		.cpu = sample->cpu,
		.vcpu = sample->vcpu,
		.flags = (idle ? CONTEXT_IDLE : 0U) | (frames.cut ? CONTEXT_CUT : 0U),
		.comm = idle_task ? "swapper" : process_comm(process, sample->tid),
	};

	writer_add_sample(
		resolver->writer,
		&(struct sample){ .time = sample->header.time + resolver->wall_offset,
				  .weight = sample->weight,
				  .context = writer_intern_context(resolver->writer, &context),
				  .stack = stack });
	resolver->totals.samples += !idle;
}
