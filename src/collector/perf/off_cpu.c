/*
 * The two events of --off-cpu: one tells of every switch, in a few bytes, and the other takes the
 * stack of the thread that leaves. In a storm that one is moved to whole CPUs, whose period can be
 * changed, and takes only every nth.
 */
#include "perf.h"

#include <sys/ioctl.h>

#define REVIEW_INTERVAL (20 * NS_PER_MS)
/* A burst is no storm: a ring is judged after this long, or once it has had that time's stacks. */
#define BURST_TIME (200 * NS_PER_MS)
#define BURST_STACKS (WAIT_STACKS_A_SECOND * BURST_TIME / NS_PER_S)
#define LONGEST_PERIOD 100000

struct sample_message *perf_keep_sample(const struct perf_source *perf,
					const struct perf_sample *sample)
{
	struct sample_message *message = malloc(perf_sample_room(sample));

	if (message)
		perf_sample_to_message(sample, perf->sleepers.source, perf->max_stack, message);
	else
		error_keep_first(&perf->feed->error, error_no_memory());
	return message;
}

/*
 * Not the idle task, nor one that has been reaped or is outside the pid namespace. Nor the
 * recorder's own: to send one of their waits wakes the resolver, which then waits again.
 */
static bool is_followed(const struct perf_source *perf, uint32_t pid, uint32_t tid)
{
	return tid && tid != NO_NUMBER && !feed_is_own_process(perf->feed, pid);
}

void perf_take_wait_stack(struct perf_source *perf, struct perf_sample sample)
{
	if (!is_followed(perf, sample.pid, sample.tid))
		return;
	perf_trim_stack(perf, &sample);

	struct sample_message *message = perf_keep_sample(perf, &sample);

	if (message)
		sleepers_add_stack(&perf->sleepers, message);
}

/* The record ends with its task and time. */
void perf_take_switch(struct perf_source *perf, const struct perf_ring *ring, uint16_t misc,
		      struct cursor body)
{
	const u32_vec *chosen = &perf->options->cpus;

	cursor_take(&body, body.left - MIN(body.left, 2 * sizeof(uint32_t) + sizeof(uint64_t)));

	const uint32_t pid = cursor_u32(&body);
	const uint32_t tid = cursor_u32(&body);

	if (!is_followed(perf, pid, tid))
		return;
	if (misc & PERF_RECORD_MISC_SWITCH_OUT && !(misc & PERF_RECORD_MISC_SWITCH_OUT_PREEMPT) &&
	    (!chosen->len || has_number(chosen, ring->cpu)))
		sleepers_fall_asleep(&perf->sleepers, tid, ring->time);
	else if (misc & PERF_RECORD_MISC_SWITCH_OUT)
		sleepers_stay_awake(&perf->sleepers, tid);
	else
		sleepers_wake(&perf->sleepers, tid, ring->time);
}

struct error *perf_start_off_cpu(struct perf_source *perf, uint64_t time)
{
	CLEANUP(u32_vec_deinit) u32_vec tids = { 0 };

	TRY(perf_list_followed(perf, THREAD_ALONE, &tids));
	TRY(perf_list_followed(perf, THREAD_INHERITED, &tids));
	vec_each(tid, &tids)
		sleepers_suspect(&perf->sleepers, *tid, time);
	return NULL;
}

/* A prime keeps step with no loop that has fewer waits. */
static uint64_t prime_from(uint64_t number)
{
	for (uint64_t divisor = 2; divisor * divisor <= number; divisor++)
		if (number % divisor == 0) {
			number++;
			divisor = 1;
		}
	return number;
}

/* The period that would have kept the ring's stacks in bounds lately; 0 if it is too soon to say.
 */
static uint64_t review(struct perf_ring *ring, uint64_t now)
{
	struct perf_pace *pace = &ring->pace;
	const uint64_t taken = ring->seen + ring->lost - pace->taken;

	pace->since = pace->since ?: now;

	const uint64_t elapsed = now - pace->since;

	if (!elapsed || (taken < BURST_STACKS && elapsed < BURST_TIME))
		return 0;
	pace->since = now;
	pace->taken += taken;

	const uint64_t a_second = taken * MAX(pace->period, 1) * NS_PER_S / elapsed;

	if (a_second <= WAIT_STACKS_A_SECOND)
		return 1;
	/* Two would keep step with every loop of two. */
	return prime_from(MIN(MAX(a_second / WAIT_STACKS_A_SECOND + 1, 5), LONGEST_PERIOD));
}

static void pace_stacks(struct perf_source *perf, uint64_t now)
{
	struct perf_counter *stormy = NULL;

	if (now < perf->next_review)
		return;
	perf->next_review = now + REVIEW_INTERVAL;
	vec_each(ring, &perf->rings) {
		uint64_t period = ring->counter->role == ROLE_WAIT_STACKS ? review(ring, now) : 0;

		if (period > 1 && !ring->is_cpu_wide)
			stormy = ring->counter;
		else if (period && period != MAX(ring->pace.period, 1) &&
			 ioctl(ring->fd, PERF_EVENT_IOC_PERIOD, &period) == 0)
			ring->pace.period = period;
	}
	/* A user who may not do that is left with the ring's size as the bound. */
	if (stormy)
		perf_move_to_whole_cpus(perf, stormy);
}

uint64_t perf_poll_off_cpu(struct perf_source *perf)
{
	const uint64_t drained_to = perf->file_clock.time;

	pace_stacks(perf, drained_to);
	return sleepers_poll(&perf->sleepers, drained_to, perf_peek, perf);
}
