/* Turns a guest's vCPUs into samples, and pauses it only for their stacks. */
#include "capture.h"

#include <string.h>

#include <xprof/stream/object_copier.h>

#include "capture_snapshot.h"

#define RECENT_SPACES 32

struct capture {
	struct xen *xen;
	const struct guest *guest;
	uint32_t source;
	struct capture_buffers *buffers;
	struct guest_pages pages;
	struct posted_plan posted;
	struct object_copier copier;
	VEC(struct vcpu_trail) trails;	/* from when there is a plan */
	uint32_t recent[RECENT_SPACES]; /* hashes of the address spaces of the last samples */
	uint32_t unprobed;		/* samples in its kernel since the last probe */
	bool pauses;
	bool told_of_obstacle;
};

/* A few vCPUs, whose registers are read together. */
struct group {
	struct sample_request *requests;
	size_t count;
	uint64_t time;
	uint64_t banner_hash;
	bool is_paused;
	struct task_copy tasks[VCPUS_PER_READ];
};

struct capture *capture_create(struct xen *xen, const struct guest *guest, uint32_t source,
			       struct capture_buffers *buffers)
{
	struct capture *capture = malloc(sizeof(*capture));

	if (!capture)
		return NULL;
	*capture = (struct capture){
		.xen = xen, .guest = guest, .source = source, .buffers = buffers
	};
	guest_pages_init(&capture->pages, xen, guest);
	return capture;
}

void capture_destroy(struct capture *capture)
{
	if (!capture)
		return;
	guest_pages_release(&capture->pages);
	vec_deinit(&capture->trails);
	object_copier_deinit(&capture->copier);
	free(capture);
}

void capture_refresh(struct capture *capture)
{
	guest_pages_refresh(&capture->pages);
}

bool capture_pauses(const struct capture *capture)
{
	return capture->pauses;
}

/* The resolver puts its own result in place of this, if it gets a stack that it can walk. */
static enum cut_reason why_no_stack(const struct capture *capture)
{
	if (capture->guest->has_viridian_time)
		return CUT_GUEST_NOT_PAUSED;
	return capture->pages.forbidden ? CUT_GUEST_MEMORY : CUT_GUEST_KERNEL;
}

static bool is_worth_a_pause(const struct capture *capture)
{
	const struct guest_plan *plan = &capture->posted.plan;

	return capture->xen->options->stacks && why_no_stack(capture) == CUT_GUEST_KERNEL &&
	       capture->trails.len && plan->stack_bytes && !plan->probe_period;
}

/* A guest that could not be paused anyway is not probed. */
static bool is_due_a_probe(struct capture *capture, const struct registers *registers)
{
	const uint32_t period = capture->posted.plan.probe_period;

	if (!period || !capture->xen->options->stacks ||
	    why_no_stack(capture) != CUT_GUEST_KERNEL || !registers->in_kernel ||
	    !registers->is_64_bit || ++capture->unprobed < period)
		return false;
	capture->unprobed = 0;
	return true;
}

static bool reads_tasks(const struct capture *capture)
{
	return capture->posted.plan.has_tasks && capture->trails.len && !capture->pages.forbidden;
}

static void tell_of_obstacle(struct capture *capture)
{
	const struct guest_plan *plan = &capture->posted.plan;
	const char *why = capture->pages.forbidden;
	bool no_stacks = capture->xen->options->stacks && plan->stack_bytes,
	     no_tasks = plan->has_tasks;

	if (!why && no_stacks && capture->guest->has_viridian_time) {
		why = "it has Viridian time, and pausing it would slow its clock";
		no_tasks &= !plan->switches;
	} else if (!why && !no_stacks && !plan->switches) {
		why = "in its kernel they can be read only in a pause; record with -g";
	}
	if (!why || (!no_stacks && !no_tasks) || capture->told_of_obstacle ||
	    !capture->xen->options->guest_memory)
		return;
	capture->told_of_obstacle = true;
	feed_note(capture->xen->feed, NOTE(!no_stacks ? NOTE_GUEST_NO_TASKS
					   : no_tasks ? NOTE_GUEST_NO_STACKS_OR_TASKS
						      : NOTE_GUEST_NO_STACKS,
					   .domid = capture->guest->key.domid, .detail = why));
}

static struct vcpu_view view_of(struct capture *capture, const struct vcpu_trail *trail)
{
	const struct posted_plan *posted = &capture->posted;
	struct vcpu_view view = { &capture->pages, &posted->plan, trail->paging, posted->kernel,
				  trail->cpu_area };

	if (!posted->kernel.levels) {
		view.kernel = view.own;
		if (posted->plan.has_tasks || posted->plan.modules_stamp)
			paging_reveal_kernel(&capture->pages, &view.kernel);
	}
	if (posted->plan.cpu_areas)
		vcpu_view_find_cpu_area(&view, (size_t)(trail - capture->trails.data));
	return view;
}

static void follow(struct vcpu_trail *trail, const struct registers *registers)
{
	*trail = (struct vcpu_trail){ .paging = registers->paging,
				      .cpu_area = registers->cpu_area,
				      .sp = registers->general[host_arch->registers.sp],
				      .task = trail->task,
				      .in_kernel = registers->in_kernel,
				      .is_set = true };
}

static uint64_t hash_banner(const struct vcpu_view *view)
{
	uint64_t words[BANNER_BYTES / sizeof(uint64_t)], hash = 0;

	if (!view->plan->banner || !VIEW_FIELD(view, view->plan->banner, words))
		return 0;
	for (size_t i = 0; i < ARRAY_LEN(words); i++)
		hash = hash_u64(hash ^ words[i]);
	return hash | 1;
}

/* Reads the tasks, and maps what the samples will need, while the guest still runs. */
static void prepare(struct capture *capture, struct group *group, bool wants_stacks)
{
	for (size_t i = 0; i < group->count; i++) {
		const uint32_t vcpu = group->requests[i].vcpu;
		struct vcpu_trail *trail = &capture->trails.data[vcpu];
		struct registers registers;

		/* Only its registers say where a CPU's own area is. */
		if (!trail->is_set &&
		    registers_read(&capture->buffers->reader, capture->guest, vcpu, &registers))
			follow(trail, &registers);

		const struct vcpu_view view = view_of(capture, trail);

		group->banner_hash = group->banner_hash ?: hash_banner(&view);
		task_copy_read(&group->tasks[i], &view);
		trail->task = trail->task ?: group->tasks[i].snapshot.task;
		if (wants_stacks)
			snapshot_prefetch(&view, &group->tasks[i], trail);
	}
}

/* The time of a lost sample is still the guest's. */
static void count_as_unsampled(const struct capture *capture, uint64_t weight)
{
	feed_loss(capture->xen->feed, capture->source, capture->guest->id, LOSS_UNSAMPLED, 0,
		  weight);
}

static void queue_sample(struct capture *capture, struct group *group, size_t index,
			 const struct registers *registers, bool has_stack)
{
	const struct sample_request *request = &group->requests[index];
	const bool stacks = capture->xen->options->stacks;
	const bool probes = !has_stack && capture->trails.len && is_due_a_probe(capture, registers);
	struct buffer *out = &capture->buffers->samples;
	const size_t start = out->len;
	struct sample_message sample = {
		.header = { .type = MESSAGE_SAMPLE, .time = group->time },
		.weight = request->weight,
		.source = capture->source,
		.domain = capture->guest->id,
		.pid = NO_NUMBER,
		.tid = NO_NUMBER,
		.cpu = request->cpu,
		.vcpu = request->vcpu,
		.mode = registers->in_kernel ? MODE_KERNEL : MODE_USER,
		.flags = stacks ? SAMPLE_CUT : 0,
		.inner_frames = 1,
		.cut = stacks ? (uint8_t)why_no_stack(capture) : 0,
	};

	if (registers->paging.levels &&
	    (has_stack || probes || reads_tasks(capture) ||
	     (capture->trails.len && is_in_hypercall(&capture->posted.plan, registers))))
		sample.flags |= SAMPLE_HAS_STACK_COPY | SAMPLE_HAS_SNAPSHOT |
				(probes ? SAMPLE_STALE_STACK : 0);
	buffer_append(out, &sample, sizeof(sample));
	buffer_append(out, &registers->general[host_arch->registers.ip], sizeof(uint64_t));
	if (sample.flags & SAMPLE_HAS_SNAPSHOT) {
		struct vcpu_trail *trail = &capture->trails.data[request->vcpu];

		follow(trail, registers);

		const struct vcpu_view view = view_of(capture, trail);

		sample.user_frames = snapshot_append(
			&(struct snapshot_order){ &view, registers, group->banner_hash,
						  has_stack || probes, !group->is_paused, false },
			&group->tasks[index], out);
		trail->task = group->tasks[index].snapshot.task;
	}
	if (out->failed) {
		feed_loss(capture->xen->feed, sample.source, sample.domain, LOSS_RING_FULL, 1, 0);
		count_as_unsampled(capture, sample.weight);
		out->failed = false;
		out->len = start;
		return;
	}
	sample.header.size = (uint32_t)(out->len - start);
	memcpy(out->data + start, &sample, offsetof(struct sample_message, addresses));
}

/* The resolver must read a process's mappings while they last. Other samples can wait for it. */
static bool is_news(struct capture *capture, const struct guest_snapshot *snapshot)
{
	if (!snapshot || (!snapshot->mm_id && !snapshot->has_modules_stamp))
		return false;

	const uint64_t stamp = snapshot->has_modules_stamp
				       ? pair_key(snapshot->bpf_stamp, snapshot->modules_stamp) + 1
				       : 0;
	const uint64_t hash =
		hash_u64(snapshot->mm_id + hash_u64(snapshot->mm_flushes + hash_u64(stamp)));
	uint32_t *slot = &capture->recent[hash % RECENT_SPACES];
	const uint32_t before = *slot;

	*slot = (uint32_t)(hash >> 32);
	return *slot != before;
}

static bool read_kernel(void *view, uint64_t address, void *to, size_t size)
{
	return vcpu_view_read(view, address, to, size);
}

/* Without them, the resolver reads the mappings itself if the process still lives. */
static void send_objects(struct capture *capture, const struct sample_message *sample)
{
	struct vcpu_view view = view_of(capture, &capture->trails.data[sample->vcpu]);
	const struct guest_objects_message *objects = object_copier_copy(
		&capture->copier, &capture->posted.plan.objects, sample, read_kernel, &view);

	if (objects)
		feed_offer(capture->xen->feed, &objects->header);
}

static void send_sample(struct capture *capture, const struct sample_message *sample)
{
	struct feed *feed = capture->xen->feed;
	const size_t size = sample->header.size;
	void *room = feed_reserve_sample(feed, sample->source, sample->domain, size);

	if (!room) {
		count_as_unsampled(capture, sample->weight);
		return;
	}
	memcpy(room, sample, size);
	if (is_news(capture, sample_snapshot(sample)))
		feed_commit(feed, size);
	else
		feed_commit_quietly(feed, size);
}

/* Once the guardian has let the guest go, what was copied need not belong to the registers. */
static void discard(struct capture *capture, struct group *group)
{
	for (size_t i = 0; i < group->count; i++)
		group->requests[i].taken = false;
	capture->buffers->samples.len = 0;
	feed_note(capture->xen->feed,
		  NOTE(NOTE_GUEST_UNPAUSED_BY_GUARDIAN, .domid = capture->guest->key.domid));
}

static uint64_t take_group(struct capture *capture, struct group *group)
{
	struct xen *xen = capture->xen;
	struct register_reader *reader = &capture->buffers->reader;
	struct buffer *samples = &capture->buffers->samples;
	const size_t count = group->count;
	const bool wants_stacks = is_worth_a_pause(capture);
	const struct xen_domctl *pause = NULL;
	struct xen_domctl *states[VCPUS_PER_READ];

	if (wants_stacks || reads_tasks(capture))
		prepare(capture, group, wants_stacks);
	if (!register_reader_begin(reader))
		return 0;
	if (wants_stacks && !xen->options->is_trial)
		pause = guard_add_pause(&xen->guard, &reader->batch, &capture->guest->key);
	for (size_t i = 0; i < count; i++) {
		register_reader_add(reader, capture->guest, group->requests[i].vcpu);
		/* One that has blocked since the poll began would give its work to the idle loop.
		 */
		states[i] = xen_batch_domctl(&reader->batch, XEN_DOMCTL_getvcpuinfo,
					     capture->guest->key.domid);
		states[i]->u.getvcpuinfo.vcpu = group->requests[i].vcpu;
	}

	const uint64_t start = monotonic_ns();

	xen_batch_run(&reader->batch);

	/* Without a pause, Xen stops each vCPU for its own call only. */
	uint64_t stood_still = (monotonic_ns() - start) / MAX(count, 1);

	group->is_paused = pause && guard_has_paused(&xen->guard, &reader->batch, pause);
	for (size_t i = 0; i < count; i++) {
		struct registers registers;

		group->requests[i].taken =
			!states[i]->u.getvcpuinfo.blocked &&
			register_reader_get(reader, capture->guest, i, &registers);
		if (group->requests[i].taken)
			queue_sample(capture, group, i, &registers,
				     group->is_paused || (wants_stacks && xen->options->is_trial));
	}
	if (group->is_paused) {
		const bool was_held = guard_unpause(&xen->guard, &xen->handles);

		stood_still = monotonic_ns() - start;
		if (!was_held)
			discard(capture, group);
	}
	for (size_t at = 0; at < samples->len;) {
		const struct sample_message *sample = (const void *)(samples->data + at);

		if (sample->flags & SAMPLE_HAS_SNAPSHOT)
			send_objects(capture, sample);
		send_sample(capture, sample);
		at += sample->header.size;
	}
	samples->len = 0;
	return stood_still;
}

static void fetch_plan(struct capture *capture)
{
	pthread_mutex_lock(&capture->xen->lock);
	capture->posted = capture->guest->plan;
	pthread_mutex_unlock(&capture->xen->lock);
	if ((capture->posted.plan.stack_bytes || capture->posted.plan.hypercalls_end) &&
	    !vec_resize(&capture->trails, capture->guest->vcpus))
		capture->posted = (struct posted_plan){ 0 };
}

uint64_t capture_take(struct capture *capture, uint64_t time, struct sample_request *requests,
		      size_t count)
{
	uint64_t longest = 0;

	fetch_plan(capture);
	guest_pages_begin(&capture->pages);
	tell_of_obstacle(capture);
	for (size_t done = 0; done < count; done += VCPUS_PER_READ) {
		struct group group = { .requests = requests + done,
				       .count = MIN(count - done, VCPUS_PER_READ),
				       .time = time };
		const uint64_t stood_still = take_group(capture, &group);

		capture->pauses = group.is_paused;
		longest = group.is_paused ? longest + stood_still : MAX(longest, stood_still);
	}
	guest_pages_end(&capture->pages);
	return longest;
}
