/* Tells a shutdown, a reboot, a crash and a destruction apart, and sends guests' starts and ends.
 */
#include "lifecycle.h"

#include <xprof/stream/domain_message.h>

#include "handles.h"

static enum lifecycle ending_of(uint32_t flags)
{
	static const uint8_t by_reason[] = {
		[SHUTDOWN_poweroff] = LIFECYCLE_POWERED_OFF,
		[SHUTDOWN_reboot] = LIFECYCLE_REBOOTED,
		[SHUTDOWN_suspend] = LIFECYCLE_SUSPENDED,
		[SHUTDOWN_crash] = LIFECYCLE_CRASHED,
		[SHUTDOWN_watchdog] = LIFECYCLE_WATCHDOG,
		[SHUTDOWN_soft_reset] = LIFECYCLE_SOFT_RESET,
	};
	const uint32_t reason = flags >> XEN_DOMINF_shutdownshift & XEN_DOMINF_shutdownmask;

	if (flags & XEN_DOMINF_shutdown)
		return reason < ARRAY_LEN(by_reason) ? by_reason[reason] : LIFECYCLE_ENDED;
	/* Toolstacks pause a guest before they destroy it, and a paused one cannot shut down. */
	return flags & (XEN_DOMINF_paused | XEN_DOMINF_dying) ? LIFECYCLE_DESTROYED
							      : LIFECYCLE_ENDED;
}

void guest_ending_note(struct guest_ending *ending, uint32_t flags, uint64_t now)
{
	ending->how = ending_of(flags);
	ending->shut_down_at = flags & XEN_DOMINF_shutdown ? ending->shut_down_at ?: now : 0;
}

bool guest_ending_is_final(const struct guest_ending *ending)
{
	return ending->shut_down_at && ending->how != LIFECYCLE_SUSPENDED &&
	       ending->how != LIFECYCLE_SOFT_RESET;
}

static void send_lifecycle(struct feed *feed, uint32_t domain, uint32_t what, uint64_t time)
{
	feed_send_domain_event(feed, &(struct domain_event){ time, domain, DOMAIN_EVENT_LIFECYCLE,
							     .lifecycle = what });
}

void guest_ending_send(struct guest_ending *ending, struct feed *feed, uint32_t domain)
{
	if (!ending->was_sent)
		send_lifecycle(feed, domain, ending->how ?: LIFECYCLE_ENDED,
			       ending->shut_down_at ?: monotonic_ns());
	ending->was_sent = true;
}

void guest_start_send(struct feed *feed, uint32_t domain)
{
	send_lifecycle(feed, domain, LIFECYCLE_STARTED, monotonic_ns());
}
