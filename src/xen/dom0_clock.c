/*
 * Xen's counts of how dom0's vCPUs spent their time, by which the resolver weighs dom0's samples.
 * A domain may ask for its own without a lock, whatever the release of Xen. On Arm it may not, and
 * a control call gives only the time that it ran.
 */
#include <elf.h>

#include <xprof/arch/arch.h>
#include <xprof/stream/domain_message.h>
#include <xprof/xen/xen.h>

#include "cpus.h"
#include "sched/source.h"
#include "session.h"

#include <xen/vcpu.h>

/* The resolver holds samples back for this long. */
#define POLL_INTERVAL (250 * NS_PER_MS)

typedef struct vcpu_runstate_info runstate;

struct dom0_clock {
	struct source source;
	struct feed *feed;
	struct sched_source *sched;
	const struct xen *xen;	    /* may be NULL */
	struct xen_handles control; /* on Arm */
	xencall_handle *call;
	runstate *answer; /* in memory that Xen may write; NULL if Xen cannot be asked */
	VEC(runstate) sent;
};

static struct dom0_clock *clock_of(struct source *source)
{
	return CONTAINER_OF(source, struct dom0_clock, source);
}

static bool is_on_arm(void)
{
	return host_arch->elf_machine == EM_AARCH64;
}

/* All the rest passes for blocked. That count begins high, as dom0 ran before its clock began. */
static bool ask_for_running_time(struct dom0_clock *clock, uint32_t vcpu)
{
	struct xen_domctl_getvcpuinfo info;

	if (!clock->answer || !vcpu_info(&clock->control, 0, vcpu, &info))
		return false;
	*clock->answer = (runstate){ 0 };
	clock->answer->time[RUNSTATE_running] = info.cpu_time;
	clock->answer->time[RUNSTATE_blocked] = INT64_MAX + monotonic_ns() - info.cpu_time;
	return true;
}

static bool ask(struct dom0_clock *clock, size_t vcpu)
{
	if (is_on_arm())
		return ask_for_running_time(clock, (uint32_t)vcpu);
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
					     { .domain = is_on_arm() ? 0 : HOST_DOMAIN,
					       .vcpu = vcpu } };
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
	if (time->domain)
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

	if (!clock->answer)
		feed_note(clock->feed, NOTE(NOTE_DOM0_OWN_TIMER));
	else if (is_on_arm() && !(clock->xen && clock->xen->times_are_traced))
		feed_note(clock->feed, NOTE(NOTE_DOM0_WAITS_ON_ARM));
	/* Xen's count then has the idle time too, so the timer knows better. */
	if (clock->answer && is_on_arm() && xen_leaves_idle_vcpus_running(&clock->control))
		return poll_vcpus(source);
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
	xen_handles_deinit(&clock->control);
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
				      .xen = xen,
				      .call = xencall_open(&xen_silence, 0) };

	AUTO_ERROR struct error *refusal = is_on_arm() ? xen_handles_init(&clock->control) : NULL;

	if (clock->call && !refusal)
		clock->answer = xencall_alloc_buffer(clock->call, sizeof(*clock->answer));
	return source_vec_adopt(sources, &clock->source);
}
