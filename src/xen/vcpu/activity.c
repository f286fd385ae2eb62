/* Follows a guest's load, and backs off from one that does little. */
#include "activity.h"

#define AVERAGING_NS NS_PER_S
#define ALERT_NS (8 * NS_PER_S)
/* Below a tenth of a CPU the rate falls with the load: this much runs from poll to poll. */
#define RUN_PER_POLL (500 * NS_PER_US)

void activity_init(struct activity *activity, uint64_t cpu_time, uint32_t runnable_vcpus,
		   uint64_t now)
{
	*activity = (struct activity){ .cpu_time = cpu_time,
				       .seen_at = now,
				       .latest_load = runnable_vcpus };
}

void activity_update(struct activity *activity, uint64_t cpu_time, uint64_t now)
{
	if (now < activity->seen_at + LEAST_UPDATE_GAP)
		return;

	const uint64_t gap = now - activity->seen_at;
	const uint64_t ran = cpu_time - MIN(cpu_time, activity->cpu_time);

	activity->cpu_time += ran;
	activity->seen_at = now;
	activity->ran = ran;
	activity->latest_load = (double)ran / (double)gap;
	activity->load += (activity->latest_load - activity->load) * (double)gap /
			  (double)(gap + AVERAGING_NS);
	if (ran >= MAX(BURST_NS, gap / 10))
		activity->alert_until = now + ALERT_NS;
}

uint64_t activity_interval(const struct activity *activity)
{
	if (activity_is_alert(activity) || activity->latest_load >= 1)
		return 0;
	if (activity->load * IDLE_INTERVAL <= RUN_PER_POLL)
		return IDLE_INTERVAL;
	return (uint64_t)(RUN_PER_POLL / activity->load);
}
