/*
 * Xen's counts of how dom0's vCPUs spent their time, by which the resolver weighs dom0's samples.
 * A domain may ask for its own without a lock, whatever the release of Xen.
 */
#include <elf.h>

#include <xprof/arch/arch.h>
#include <xprof/stream/domain_message.h>
#include <xprof/xen/xen.h>

#include "handles.h"
#include "sched/source.h"

#include <xen/vcpu.h>

/* The resolver holds samples back for this long. */
#define POLL_INTERVAL (250 * NS_PER_MS)

typedef struct vcpu_runstate_info runstate;

struct dom0_clock {
	struct source source;
	struct feed *feed;
	struct sched_source *sched;
	xencall_handle *call;
	runstate *answer; /* in memory that Xen may write; NULL if Xen cannot be asked */
	VEC(runstate) sent;
};

static struct dom0_clock *clock_of(struct source *source)
{
	return CONTAINER_OF(source, struct dom0_clock, source);
}

static bool ask(struct dom0_clock *clock, size_t vcpu)
{
	return clock->answer &&
	       xencall3(clock->call, __HYPERVISOR_vcpu_op, VCPUOP_get_runstate_info, vcpu,
			(uintptr_t)clock->answer) == 0;
}

/* Xen reads its clock on one CPU for a state that began on another, so a count may step back. */
static uint64_t advance(runstate *counts, const runstate *now, int state)
{
	uint64_t step = now->time[state] - MIN(now->time[state], counts->time[state]);

	counts->time[state] += step;
	return step;
}

/* What does not fit in the ring goes with the next. */
static void send_vcpu(struct dom0_clock *clock, uint32_t vcpu)
{
	const runstate *now = clock->answer;
	runstate counts = clock->sent.data[vcpu];
	struct dom0_time_message message = { { MESSAGE_DOM0_TIME, 0, monotonic_ns() },
					     { .domain = HOST_DOMAIN, .vcpu = vcpu } };
	struct vcpu_time *time = &message.time;

	time->time = message.header.time;
	time->clock_stepped_back =
		now->time[RUNSTATE_running] + MAX_CLOCK_SKEW < counts.time[RUNSTATE_running];
	time->running_ns = advance(&counts, now, RUNSTATE_running);
	time->waiting_ns = advance(&counts, now, RUNSTATE_runnable);
	time->blocked_ns = advance(&counts, now, RUNSTATE_blocked);

	uint64_t offline = advance(&counts, now, RUNSTATE_offline);
	bool is_unplugged = offline && !time->running_ns && !time->blocked_ns;

	time->blocked_ns += offline;
	if (!is_unplugged && !feed_try(clock->feed, &message, sizeof(message), NULL))
		return;
	clock->sent.data[vcpu] = counts;
	sched_explain(clock->sched, 0, time);
}

static struct error *poll_vcpus(struct source *source)
{
	struct dom0_clock *clock = clock_of(source);

	for (uint32_t vcpu = 0; vcpu < clock->sent.len; vcpu++)
		if (ask(clock, vcpu))
			send_vcpu(clock, vcpu);
	source->due = monotonic_ns() + POLL_INTERVAL * 3 / 4;
	source->slack = POLL_INTERVAL / 2;
	return NULL;
}

static struct error *start(struct source *source)
{
	struct dom0_clock *clock = clock_of(source);

	if (host_arch->elf_machine == EM_AARCH64)
		feed_note(clock->feed, NOTE(NOTE_DOM0_TIMER_ON_ARM));
	else if (!clock->answer)
		feed_note(clock->feed, NOTE(NOTE_DOM0_OWN_TIMER));
	while (ask(clock, clock->sent.len))
		TRY_ALLOC(vec_push(&clock->sent, *clock->answer));
	return poll_vcpus(source);
}

static void destroy(struct source *source)
{
	struct dom0_clock *clock = clock_of(source);

	if (clock->answer)
		xencall_free_buffer(clock->call, clock->answer);
	xencall_close(clock->call);
	vec_deinit(&clock->sent);
	free(clock);
}

struct error *xen_add_dom0_clock(struct feed *feed, struct xen *xen, source_vec *sources)
{
	static const struct source_ops ops = { start, poll_vcpus, poll_vcpus, destroy };
	struct sched_source *sched;

	if (!xen_is_dom0())
		return NULL;
	TRY(sched_source_add(feed, xen, sources, &sched));

	struct dom0_clock *clock = malloc(sizeof(*clock));

	TRY_ALLOC(clock);
	*clock = (struct dom0_clock){ .source = { &ops, .fd = -1 },
				      .feed = feed,
				      .sched = sched,
				      .call = xencall_open(&xen_silence, 0) };
	if (clock->call)
		clock->answer = xencall_alloc_buffer(clock->call, sizeof(*clock->answer));
	return source_vec_adopt(sources, &clock->source);
}
