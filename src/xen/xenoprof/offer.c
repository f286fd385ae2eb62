/* What xenoprof could count here, for xprof list. */
#include "counters.h"
#include "session.h"

#define ANY_CPU_HZ UINT64_C(3000000000)

/* Only init tells the CPU's type. It would wreck a session, so this too needs the lock. */
struct error *xen_ask_xenoprof(struct xenoprof_offer *offer)
{
	CLEANUP(guard_deinit) struct guard guard = { 0 };
	CLEANUP(xen_handles_deinit) struct xen_handles handles = { 0 };
	struct xenoprof_init cpu = { 0 };
	AUTO_CLOSE int lock = -1;
	xc_domaininfo_t dom0;

	/* Handles must not cross the guardian's fork. The first opening explains a failure. */
	TRY(xen_handles_init(&handles));
	xen_handles_deinit(&handles);
	TRY(guard_init(&guard, false));
	TRY(xen_handles_init(&handles));
	if (domain_info(&handles, 0, &dom0) != 1 || (dom0.flags & XEN_DOMINF_hvm_guest))
		return error_new("xenoprof needs a PV dom0");
	TRY(guard_lock_xenoprof(&lock));
	guard_note_xenoprof(&guard, true);

	struct error *error = xenoprof_begin(&handles, &cpu);

	xenoprof_reset(&handles);
	guard_note_xenoprof(&guard, false);
	SET_TEXT(offer->cpu_type, error ? "" : cpu.cpu_type);
	offer->counters = (size_t)MAX(cpu.num_events, 0);
	return error;
}

bool xenoprof_takes(const struct xenoprof_offer *offer, const struct event *event)
{
	uint8_t owners[XENOPROF_COUNTER_SLOTS];
	struct xenoprof_counter counter;
	AUTO_ERROR struct error *refusal =
		xenoprof_encode(offer->cpu_type, ANY_CPU_HZ, event, (struct rate){ 0 }, &counter)
			?: xenoprof_assign(offer->cpu_type, offer->counters, event, &counter, 1,
					   owners);

	return !refusal;
}
