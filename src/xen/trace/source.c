/* The trace source: exact times and waits of vCPUs, Xen's time by VM exit, and counts of
 * hypercalls. */
#include <elf.h>
#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <string.h>
#include <xen/trace.h>

#include <xprof/arch/arch.h>
#include <xprof/base/io.h>
#include <xprof/stream/domain_message.h>

#include "totals.h"

#define DRAIN_INTERVAL (20 * NS_PER_MS)
#define SEND_INTERVAL (500 * NS_PER_MS)
#define PAGES_PER_CPU 128
#define EVENTS (TRC_SCHED_MIN | TRC_HVM_ENTRYEXIT | TRC_HVM_HANDLER | TRC_PV_ENTRY)

struct trace_source {
	struct source source;
	struct xen *xen;
	xenevtchn_handle *claim;
	struct trace_buffers buffers;
	struct trace_settings found;
	bool must_restore;
	struct accounting accounting;
	VEC(struct traced_vcpu *) vcpus;
	struct totals_sender sender;
	uint64_t sent_at;
	bool told_of_loss;
};

static struct trace_source *trace_of(struct source *source)
{
	return CONTAINER_OF(source, struct trace_source, source);
}

static void drain(struct trace_source *trace)
{
	struct accounting *accounting = &trace->accounting;
	bool seeds = accounting->has_gaps;
	struct trace_record record;

	accounting->has_gaps = false;
	vec_each(vcpu, &trace->vcpus)
		if (seeds)
			traced_vcpu_ask(&trace->xen->handles, *vcpu);

	trace->sender.drained_at = monotonic_ns();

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

static void add_hypercalls(struct trace_source *trace)
{
	trace->sender.sources[TALLY_HYPERCALLS] = add_table(trace, "hypercalls", "events", 1);
}

static void send_all(struct trace_source *trace)
{
	struct feed *feed = trace->xen->feed;

	trace->sent_at = monotonic_ns();
	vec_each(vcpu, &trace->vcpus)
		totals_send(&trace->sender, *vcpu);
	accounting_drop_history(&trace->accounting);
	if (trace->accounting.lost && !trace->told_of_loss) {
		trace->told_of_loss = true;
		feed_note(feed, NOTE(NOTE_TRACE_OVERFLOWED));
	}
	if (trace->accounting.lost && !trace->sender.sources[TALLY_HYPERCALLS])
		add_hypercalls(trace);
	feed_loss(feed, trace->sender.sources[TALLY_HYPERCALLS], HOST_DOMAIN, LOSS_SOURCE_FULL,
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
		(*vcpu)->account.counted_to = (*vcpu)->account.explained_to = 0;
		(*vcpu)->account.holders.len = 0;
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

static bool open_account(struct trace_source *trace, struct traced_vcpu model)
{
	AUTO_FREE struct traced_vcpu *vcpu = malloc(sizeof(*vcpu));

	if (!vcpu || !vec_reserve(&trace->vcpus, trace->vcpus.len + 1))
		return false;
	*vcpu = model;
	if (!accounting_open(&trace->accounting, key_of(vcpu), &vcpu->account))
		return false;
	trace->vcpus.data[trace->vcpus.len++] = TAKE(vcpu);
	return true;
}

static struct error *open_dom0(struct trace_source *trace)
{
	struct traced_vcpu vcpu = { 0 };
	struct domain_info info;

	if (domain_info(&trace->xen->handles, 0, &info) != 1)
		return error_system(errno, "cannot ask Xen for dom0's vCPUs");
	memcpy(vcpu.domain.uuid, info.handle, sizeof(info.handle));
	for (; vcpu.index <= info.max_vcpu_id; vcpu.index++)
		TRY_ALLOC(open_account(trace, vcpu));
	return NULL;
}

static void arrive(struct source *source, const struct guest *guest, bool is_newborn)
{
	struct trace_source *trace = trace_of(source);

	(void)is_newborn;
	source->due = 0;
	for (struct traced_vcpu vcpu = { .guest = guest, .domain = guest->key };
	     vcpu.index < guest->vcpus; vcpu.index++) {
		if (!open_account(trace, vcpu)) {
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
		totals_send(&trace->sender, vcpu);
		accounting_close(&trace->accounting, key_of(vcpu));
		trace->vcpus.data[i] = trace->vcpus.data[--trace->vcpus.len];
		free(vcpu);
	}
}

static struct error *start(struct source *source)
{
	struct trace_source *trace = trace_of(source);
	struct xen *xen = trace->xen;

	/* On Arm they would read as if there had been no exits and no hypercalls. */
	if (host_arch->elf_machine != EM_AARCH64) {
		trace->sender.sources[TALLY_VM_EXITS] = add_table(trace, "vm-exits", TIME_UNIT, 0);
		add_hypercalls(trace);
	}
	trace_buffers_discard(&trace->buffers);
	if (!trace_apply(&xen->handles, (struct trace_settings){ EVENTS, true }))
		return error_system(errno, "cannot start Xen's tracing");
	TRY(open_dom0(trace));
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
	TRY(take_over(trace));
	TRY_ALLOC(accounting_init(&trace->accounting, trace->buffers.cpus.len, handles->cpu_khz,
				  cpu_has_svm()));
	return NULL;
}

struct error *trace_source_create(struct xen *xen, struct source **out)
{
	static const struct source_ops ops = { start, poll_buffers, stop, destroy };
	struct trace_source *trace = malloc(sizeof(*trace));

	TRY_ALLOC(trace);
	*trace =
		(struct trace_source){ .source = { &ops, .fd = -1 },
				       .xen = xen,
				       .sender = { .xen = xen, .accounting = &trace->accounting } };

	struct error *error = set_up(trace);

	if (error)
		destroy(&trace->source);
	else
		*out = &trace->source;
	return error;
}
