/* The service's settings for a store, as a command for --on-rotate. */
#pragma once

#include <xprof/base/buffer.h>
#include <xprof/base/error.h>

/* Each is "" if it is not set. */
struct push_settings {
	const char *pyroscope, *parca, *credentials;
	const char *on_rotate; /* the user's own, which comes after the pushes */
};

/* Checks them, and appends the whole command; nothing if there is none. */
MUST_CHECK struct error *push_settings_to_hook(const struct push_settings *settings,
					       struct buffer *hook);
