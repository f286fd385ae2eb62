/* Event names of every kind, on the way to what the kernel is asked for. */
#include <linux/perf_event.h>
#include <string.h>

#include <xprof/collector/events.h>

#include "fuzzing.h"

static void use(const event_vec *events)
{
	vec_each(event, events) {
		CLEANUP(event_plan_deinit) struct event_plan plan = { 0 };
		struct perf_event_attr attr = { 0 };
		struct event clock;

		if (!*event->name || !*event->unit)
			abort();
		error_destroy(event_plan_init(&plan, event));
		event_to_attr(event, &attr);
		event_clock_like(event, &clock);
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
	AUTO_FREE char *text = strndup((const char *)bytes, MIN(size, 300));
	CLEANUP(event_vec_deinit) event_vec sampled = { 0 };
	CLEANUP(event_vec_deinit) event_vec counted = { 0 };

	/* The same names on any machine. */
	setenv("LIBPFM_FORCE_PMU", "skl", 0);
	error_destroy(events_parse(text, &sampled));
	error_destroy(events_parse_uncounted(text, &counted));
	use(&sampled);
	use(&counted);
	return 0;
}
