#include "capture.h"

#include "registers.h"

#define MAX_FRAMES 128
#define MAX_FRAME_BYTES (1U << 20)

struct capture {
	struct xen *xen;
	const struct guest *guest;
	struct register_reader reader;
	struct guest_pages pages;
	bool told_of_no_stacks;
};

struct capture *capture_create(struct xen *xen, const struct guest *guest)
{
	struct capture *capture = malloc(sizeof(*capture));

	if (!capture)
		return NULL;
	*capture = (struct capture){ .xen = xen,
				     .guest = guest,
				     .reader = register_reader_on(&xen->handles) };
	guest_pages_init(&capture->pages, xen, guest);
	return capture;
}

void capture_destroy(struct capture *capture)
{
	if (!capture)
		return;
	guest_pages_release(&capture->pages);
	register_reader_deinit(&capture->reader);
	free(capture);
}

void capture_refresh(struct capture *capture)
{
	guest_pages_refresh(&capture->pages);
}

/* Returns whether the walk reached the end of the chain. The guest is paused. */
static bool walk_frames(struct guest_pages *pages, const struct registers *registers,
			uint64_t *addresses, uint16_t *count)
{
	uint64_t floor = registers->sp;

	for (uint64_t frame = registers->frame_pointer; frame;) {
		uint64_t words[2]; /* the caller's frame, and the return address */

		/* Without frame pointers the register holds anything: follow it only up the stack.
		 */
		if (*count == MAX_FRAMES || frame % 8 || frame < floor ||
		    frame - floor > MAX_FRAME_BYTES ||
		    !guest_read(pages, &registers->paging, frame, words, sizeof(words)))
			return false;
		if (!words[1])
			return !words[0];
		addresses[(*count)++] = words[1];
		floor = frame + sizeof(words);
		frame = words[0];
	}
	return *count > 1;
}

/* Xen's pause lies within the call. If this thread was preempted around it, the guest was not. */
static bool read_timed(struct capture *capture, uint32_t vcpu, struct registers *registers,
		       uint64_t *pause)
{
	uint64_t cpu_start = clock_ns(CLOCK_THREAD_CPUTIME_ID);
	uint64_t start = monotonic_ns();
	bool read = registers_read(&capture->reader, capture->guest, vcpu, registers);
	uint64_t wall = monotonic_ns() - start;
	uint64_t cpu = clock_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_start;

	*pause = MAX(*pause, MIN(wall, cpu));
	return read;
}

static void send_sample(struct capture *capture, struct sample_message sample,
			const struct registers *registers, bool with_stack)
{
	uint64_t addresses[MAX_FRAMES];

	sample.domain = capture->guest->id;
	sample.pid = sample.tid = sample.cpu = NO_NUMBER;
	sample.mode = registers->in_kernel ? MODE_KERNEL : MODE_USER;
	sample.inner_frames = 1;
	addresses[0] = registers->ip;
	if (capture->xen->options->stacks &&
	    !(with_stack && registers->in_kernel && registers->is_64_bit &&
	      walk_frames(&capture->pages, registers, addresses, &sample.inner_frames)))
		sample.flags |= SAMPLE_CUT;
	feed_sample(capture->xen->feed, &sample, addresses);
}

static bool can_take_stacks(struct capture *capture)
{
	const struct xen_options *options = capture->xen->options;

	if (!options->stacks || !options->guest_memory)
		return false;
	if (capture->pages.forbidden && !capture->told_of_no_stacks) {
		capture->told_of_no_stacks = true;
		feed_warn(capture->xen->feed, "domain %u gives no stacks: %s",
			  capture->guest->incarnation.domid, capture->pages.forbidden);
	}
	return !capture->pages.forbidden;
}

/* Registers alone need no pause of the domain. */
uint64_t capture_take(struct capture *capture, uint32_t source, uint64_t time, struct shot *shots,
		      size_t count)
{
	struct xen *xen = capture->xen;
	bool wants_pause = can_take_stacks(capture);
	uint64_t start = monotonic_ns();
	bool paused = wants_pause &&
		      guard_pause(&xen->guard, &xen->handles, &capture->guest->incarnation);
	uint64_t longest = 0;

	for (struct shot *shot = shots; shot < shots + count; shot++) {
		struct sample_message sample = { .header.time = time,
						 .weight = shot->weight,
						 .source = source,
						 .vcpu = shot->vcpu };
		struct registers registers;

		shot->taken = paused ? registers_read(&capture->reader, capture->guest, shot->vcpu,
						      &registers)
				     : read_timed(capture, shot->vcpu, &registers, &longest);
		if (shot->taken)
			send_sample(capture, sample, &registers, paused);
	}
	if (!paused)
		return longest;
	if (!guard_unpause(&xen->guard, &xen->handles))
		feed_warn(xen->feed,
			  "xprof was held up with domain %u paused, so the guardian let it go on",
			  capture->guest->incarnation.domid);
	return monotonic_ns() - start;
}
