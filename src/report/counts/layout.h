/* What the layouts of counts have in common. */
#pragma once

#include <xprof/report/counts.h>

#include "formatting.h"

static inline const char *count_state_name(enum count_state state)
{
	static const char *const names[] = {
		[COUNT_EXACT] = "counted",
		[COUNT_SCALED] = "scaled",
		[COUNT_PARTIAL] = "partial",
		[COUNT_NOT_COUNTED] = "not counted",
		[COUNT_NOT_SUPPORTED] = "not supported",
	};

	return names[state];
}

static inline bool counts_have_places(const struct counts *counts)
{
	vec_each(count, &counts->rows)
		if (count->place != NO_NUMBER)
			return true;
	return false;
}

static inline struct short_text format_place(const struct count *count)
{
	struct short_text result = { "-" };

	if (count->place != NO_NUMBER)
		snprintf(result.text, sizeof(result.text), "%u", count->place);
	return result;
}
