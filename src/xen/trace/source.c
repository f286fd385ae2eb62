/* The trace source: exact times of vCPUs, Xen's time by VM exit, and counts of hypercalls. */
#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <string.h>
#include <xen/trace.h>

#include <xprof/base/io.h>
#include <xprof/stream/domain_message.h>

#include "accounting.h"
#include "session.h"

#define DRAIN_INTERVAL (20 * NS_PER_MS)
#define SEND_INTERVAL (500 * NS_PER_MS)
#define PAGES_PER_CPU 128
#define EVENTS (TRC_SCHED_MIN | TRC_HVM_ENTRYEXIT | TRC_HVM_HANDLER | TRC_PV_ENTRY)

struct traced_vcpu {
	const struct guest *guest;
	uint32_t index;
	bool was_online;
	enum run_state seed;
	uint32_t seed_cpu;
	struct vcpu_totals account;
};

struct trace_source {
	struct source source;
	struct xen *xen;
	xenevtchn_handle *claim;
	struct trace_buffers buffers;
	struct trace_settings found;
	bool must_restore;
	struct accounting accounting;
	VEC(struct traced_vcpu *) vcpus;
	uint32_t ids[TALLY_KIND_COUNT];
	uint32_t tsc_khz;
	uint64_t sent_at;
	bool told_of_loss;
};

static struct trace_source *trace_of(struct source *source)
{
	return CONTAINER_OF(source, struct trace_source, source);
}

static uint32_t key_of(const struct traced_vcpu *vcpu)
{
	return vcpu_key(vcpu->guest->key.domid, vcpu->index);
}

static uint64_t to_ns(const struct trace_source *trace, uint64_t ticks)
{
	return (uint64_t)((__uint128_t)ticks * NS_PER_MS / trace->tsc_khz);
}

static void ask_state(const struct xen_handles *handles, struct traced_vcpu *vcpu)
{
	struct domain_info domain;
	struct xen_domctl_getvcpuinfo info;

	vcpu->seed = STATE_UNKNOWN;
	if (!domain_key_info(handles, &vcpu->guest->key, &domain) ||
	    !vcpu_info(handles, domain.domain, vcpu->index, &info))
		return;
	vcpu->was_online |= info.online;
	vcpu->seed_cpu = info.cpu;
	if (info.running)
		vcpu->seed = STATE_RUNNING;
	else if (!info.online || (domain.flags & (XEN_DOMINF_paused | XEN_DOMINF_shutdown)))
		vcpu->seed = STATE_OFFLINE;
	else
		vcpu->seed = info.blocked ? STATE_BLOCKED : STATE_WAITING;
}

static void drain(struct trace_source *trace)
{
	struct accounting *accounting = &trace->accounting;
	bool seeds = accounting->has_gaps;
	struct trace_record record;

	accounting->has_gaps = false;
	vec_each(vcpu, &trace->vcpus)
		if (seeds)
			ask_state(&trace->xen->handles, *vcpu);

	bool full = trace_buffers_begin(&trace->buffers);

	while (trace_buffers_next(&trace->buffers, &record))
		accounting_enter(accounting, &record);
	if (full)
		accounting_forget(accounting);
	vec_each(vcpu, &trace->vcpus)
		if (seeds && !accounting->has_gaps)
			accounting_seed(accounting, key_of(*vcpu), (*vcpu)->seed,
					(*vcpu)->seed_cpu);
	accounting_settle(accounting);
}

/* What does not fit in the ring stays in the account, and goes with the next. */
static bool send_tally(struct trace_source *trace, const struct traced_vcpu *vcpu,
		       struct tally_message tally)
{
	tally.header = (struct message){ MESSAGE_TALLY, 0, monotonic_ns() };
	tally.source = trace->ids[tally.kind];
	tally.domain = vcpu->guest->id;
	tally.vcpu = vcpu->index;
	if (tally.kind == TALLY_VM_EXITS)
		exit_name(tally.code, trace->accounting.is_svm, tally.name, sizeof(tally.name));
	else
		hypercall_name(tally.code, tally.name, sizeof(tally.name));
	return feed_try(trace->xen->feed, &tally, sizeof(tally), NULL);
}

static void send_times(struct trace_source *trace, struct traced_vcpu *vcpu)
{
	uint64_t *times = vcpu->account.times;
	uint64_t now = monotonic_ns();
	struct vcpu_time_message message = {
		{ MESSAGE_VCPU_TIME, 0, now },
		{ .time = now,
		  .domain = vcpu->guest->id,
		  .vcpu = vcpu->index,
		  .running_ns = to_ns(trace, times[STATE_RUNNING]),
		  .waiting_ns = to_ns(trace, times[STATE_WAITING]),
		  .blocked_ns = to_ns(trace, times[STATE_BLOCKED] + times[STATE_OFFLINE]),
		  .traced = true },
	};

	vcpu->was_online |= times[STATE_RUNNING] != 0;
	if (!vcpu->was_online || feed_try(trace->xen->feed, &message, sizeof(message), NULL))
		memset(times, 0, sizeof(vcpu->account.times));
}

static void send_account(struct trace_source *trace, struct traced_vcpu *vcpu)
{
	struct vcpu_totals *account = &vcpu->account;

	send_times(trace, vcpu);
	for (uint32_t code = 0; code < EXIT_CODES; code++) {
		struct exit_total *total = &account->exits[code];

		if (total->count &&
		    send_tally(trace, vcpu,
			       (struct tally_message){ .kind = TALLY_VM_EXITS,
						       .code = code,
						       .count = total->count,
						       .weight = to_ns(trace, total->ticks) }))
			*total = (struct exit_total){ 0 };
	}
	for (uint32_t code = 0; code < HYPERCALL_CODES; code++) {
		uint32_t count = account->hypercalls[code];

		if (count && send_tally(trace, vcpu,
					(struct tally_message){ .kind = TALLY_HYPERCALLS,
								.code = code,
								.count = count,
								.weight = count }))
			account->hypercalls[code] = 0;
	}
}

static void send_all(struct trace_source *trace)
{
	struct feed *feed = trace->xen->feed;

	trace->sent_at = monotonic_ns();
	vec_each(vcpu, &trace->vcpus)
		send_account(trace, *vcpu);
	if (trace->accounting.lost && !trace->told_of_loss) {
		trace->told_of_loss = true;
		feed_note(feed, NOTE(NOTE_TRACE_OVERFLOWED));
	}
	feed_loss(feed, trace->ids[TALLY_HYPERCALLS], HOST_DOMAIN, LOSS_SOURCE_FULL,
		  trace->accounting.lost, 0);
	trace->accounting.lost = 0;
}

/* A xentrace that starts later sets its own mask before it finds the buffers taken. */
static void keep_settings(struct trace_source *trace)
{
	struct xen_sysctl_tbuf_op now = { .cmd = XEN_SYSCTL_TBUFOP_get_info };

	if (!trace_control(&trace->xen->handles, &now) || now.evt_mask == EVENTS)
		return;
	feed_note(trace->xen->feed, NOTE(NOTE_TRACE_SETTINGS_CHANGED));
	trace_apply(&trace->xen->handles, (struct trace_settings){ EVENTS, true });
	trace_buffers_discard(&trace->buffers);
	accounting_forget(&trace->accounting);
	vec_each(vcpu, &trace->vcpus) {
		memset((*vcpu)->account.times, 0, sizeof((*vcpu)->account.times));
		(*vcpu)->account.counted_to = 0;
	}
}

static struct error *poll_buffers(struct source *source)
{
	struct trace_source *trace = trace_of(source);
	struct pollfd half_full = { .fd = source->fd, .events = POLLIN };
	int port = poll(&half_full, 1, 0) > 0 ? xenevtchn_pending(trace->claim) : -1;

	if (port >= 0)
		xenevtchn_unmask(trace->claim, (evtchn_port_t)port);
	drain(trace);
	source->due = monotonic_ns() + DRAIN_INTERVAL;
	if (monotonic_ns() - trace->sent_at < SEND_INTERVAL)
		return NULL;
	TRY(guard_check(&trace->xen->guard));
	keep_settings(trace);
	send_all(trace);
	return NULL;
}

static bool open_account(struct trace_source *trace, const struct guest *guest, uint32_t index)
{
	AUTO_FREE struct traced_vcpu *vcpu = malloc(sizeof(*vcpu));

	if (!vcpu || !vec_reserve(&trace->vcpus, trace->vcpus.len + 1))
		return false;
	*vcpu = (struct traced_vcpu){ .guest = guest, .index = index };
	if (!accounting_open(&trace->accounting, key_of(vcpu), &vcpu->account))
		return false;
	trace->vcpus.data[trace->vcpus.len++] = TAKE(vcpu);
	return true;
}

static void arrive(struct source *source, const struct guest *guest, bool is_newborn)
{
	struct trace_source *trace = trace_of(source);

	(void)is_newborn;
	source->due = 0;
	for (uint32_t index = 0; index < guest->vcpus; index++) {
		if (!open_account(trace, guest, index)) {
			feed_note(trace->xen->feed,
				  NOTE(NOTE_GUEST_NOT_TRACED, .domid = guest->key.domid,
				       .name = guest->name, .detail = "out of memory"));
			return;
		}
	}
}

static void leave(struct source *source, const struct guest *guest)
{
	struct trace_source *trace = trace_of(source);

	drain(trace);
	for (size_t i = trace->vcpus.len; i-- > 0;) {
		struct traced_vcpu *vcpu = trace->vcpus.data[i];

		if (vcpu->guest != guest)
			continue;
		send_account(trace, vcpu);
		accounting_close(&trace->accounting, key_of(vcpu));
		trace->vcpus.data[i] = trace->vcpus.data[--trace->vcpus.len];
		free(vcpu);
	}
}

static uint32_t add_table(struct trace_source *trace, const char *event, const char *unit,
			  uint64_t period)
{
	return feed_add_source(trace->xen->feed, &(struct source_def){
							 .name = "trace",
							 .event = event,
							 .unit = unit,
							 .period = period,
							 .drain_interval = SEND_INTERVAL,
						 });
}

static struct error *start(struct source *source)
{
	struct trace_source *trace = trace_of(source);
	struct xen *xen = trace->xen;

	trace->ids[TALLY_VM_EXITS] = add_table(trace, "vm-exits", TIME_UNIT, 0);
	trace->ids[TALLY_HYPERCALLS] = add_table(trace, "hypercalls", "events", 1);
	trace_buffers_discard(&trace->buffers);
	if (!trace_apply(&xen->handles, (struct trace_settings){ EVENTS, true }))
		return error_system(errno, "cannot start Xen's tracing");
	vec_each(guest, &xen->guests)
		arrive(source, *guest, false);
	TRY_ALLOC(vec_push(&xen->listeners, (struct guest_listener){ source, arrive, leave }));
	trace->sent_at = monotonic_ns();
	return poll_buffers(source);
}

static struct error *stop(struct source *source)
{
	struct trace_source *trace = trace_of(source);

	/* The second pass finds Xen's count of what did not fit before the first. */
	drain(trace);
	sleep_ns(NS_PER_MS);
	drain(trace);
	send_all(trace);
	return NULL;
}

static void destroy(struct source *source)
{
	struct trace_source *trace = trace_of(source);
	struct xen *xen = trace->xen;

	if (trace->must_restore && trace_apply(&xen->handles, trace->found))
		guard_note_trace(&xen->guard, NULL);
	if (trace->must_restore)
		trace_buffers_discard(&trace->buffers);
	trace_buffers_unmap(&trace->buffers, &xen->handles);
	if (trace->claim)
		xenevtchn_close(trace->claim);
	accounting_deinit(&trace->accounting);
	vec_each(vcpu, &trace->vcpus)
		free(*vcpu);
	vec_deinit(&trace->vcpus);
	free(trace);
}

/* Xen does not say whether it traces, but if it does, a hypercall or a sleep leaves a record. */
static bool is_tracing(struct trace_source *trace)
{
	struct xen_sysctl_tbuf_op query = { .cmd = XEN_SYSCTL_TBUFOP_get_info };

	trace_buffers_discard(&trace->buffers);
	trace_control(&trace->xen->handles, &query);
	sleep_ns(NS_PER_MS);
	return trace_buffers_discard(&trace->buffers);
}

/* Allocating the buffers, which is for good, also turns tracing on: without any it was off. */
static struct error *take_over(struct trace_source *trace)
{
	struct xen *xen = trace->xen;
	struct xen_sysctl_tbuf_op before = { .cmd = XEN_SYSCTL_TBUFOP_get_info };
	struct xen_sysctl_tbuf_op allocate = { .cmd = XEN_SYSCTL_TBUFOP_set_size,
					       .size = PAGES_PER_CPU };

	if (!trace_control(&xen->handles, &before))
		return error_system(errno, "this Xen has no trace buffers");
	trace->found.event_mask = before.evt_mask;
	trace->must_restore = true;
	guard_note_trace(&xen->guard, &trace->found);
	if (!trace_set_events(&xen->handles, EVENTS) || !trace_every_cpu(&xen->handles))
		return error_system(errno, "cannot set up Xen's tracing");
	if (!before.buffer_mfn && !trace_control(&xen->handles, &allocate))
		return error_system(errno, "Xen cannot allocate its trace buffers");
	TRY(trace_buffers_map(&trace->buffers, &xen->handles));
	trace->found.enabled = before.buffer_mfn && is_tracing(trace);
	guard_note_trace(&xen->guard, &trace->found);
	trace_apply(&xen->handles, (struct trace_settings){ EVENTS, false });
	return NULL;
}

static struct error *set_up(struct trace_source *trace)
{
	const struct xen_handles *handles = &trace->xen->handles;

	TRY(trace_claim(&trace->claim));
	trace->source.fd = xenevtchn_fd(trace->claim);
	if (!handles->cpu_khz)
		return error_new("Xen does not say how fast its CPUs are");
	trace->tsc_khz = handles->cpu_khz;
	TRY(take_over(trace));
	TRY_ALLOC(accounting_init(&trace->accounting, trace->buffers.cpus.len, cpu_has_svm()));
	return NULL;
}

struct error *trace_source_create(struct xen *xen, struct source **out)
{
	static const struct source_ops ops = { start, poll_buffers, stop, destroy };
	struct trace_source *trace = malloc(sizeof(*trace));

	TRY_ALLOC(trace);
	*trace = (struct trace_source){ .source = { &ops, .fd = -1 }, .xen = xen };

	struct error *error = set_up(trace);

	if (error)
		destroy(&trace->source);
	else
		*out = &trace->source;
	return error;
}
