/* Scales the counts of multiplexed events, and collects stat's warnings. */
#include <xprof/collector/counting.h>

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

/*
 * Each reading is scaled by its own share, since a busy CPU may have had other turns than an idle
 * one. Those that had no turn at all are taken to be like the rest.
 */
void count_estimate(const struct reading *readings, size_t length, bool may_scale,
		    struct count *count)
{
	struct reading seen = { 0 }; /* its running_ns is the time enabled of those that ran */
	bool is_shared = false;

	count->raw = count->enabled_ns = count->running_ns = 0;
	for (const struct reading *reading = readings; reading < readings + length; reading++) {
		count->raw = saturating_add(count->raw, reading->count);
		count->enabled_ns = saturating_add(count->enabled_ns, reading->enabled_ns);
		count->running_ns = saturating_add(count->running_ns,
						   MIN(reading->running_ns, reading->enabled_ns));
		is_shared |= reading_is_shared(*reading);
		if (!reading->running_ns)
			continue;
		seen.count = saturating_add(seen.count, reading_scaled(*reading));
		seen.running_ns = saturating_add(seen.running_ns, reading->enabled_ns);
	}
	seen.enabled_ns = count->enabled_ns;
	if (!count->running_ns)
		count->state = COUNT_NOT_COUNTED;
	else if (!is_shared)
		count->state = COUNT_EXACT;
	else
		count->state = may_scale ? COUNT_SCALED : COUNT_PARTIAL;
	count->value = count->state == COUNT_SCALED ? reading_scaled(seen) : count->raw;
}

struct error *add_warning(string_vec *warnings, const char *format, ...)
{
	va_list args;
	char *text;

	va_start(args, format);
	int size = vasprintf(&text, format, args);

	va_end(args);
	TRY_ALLOC(size >= 0);

	AUTO_FREE char *line = text;

	vec_each(earlier, warnings)
		if (strcmp(*earlier, line) == 0)
			return NULL;
	return string_vec_add(warnings, line);
}
