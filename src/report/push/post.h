/* One request to a store, tried again while that may help. */
#pragma once

#include <xprof/report/push.h>

/* *is_about_content: the store refused what this request holds, and may yet take another. */
MUST_CHECK struct error *store_post(const struct push_target *target, const struct buffer *json,
				    bool *is_about_content);
