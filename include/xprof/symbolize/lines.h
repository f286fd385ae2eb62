/* Where in the source an address comes from. */
#pragma once

#include <xprof/stream/reasons.h>

struct source_place {
	const char *function; /* as the debug information has it, not demangled; NULL if unknown */
	const char *file;     /* NULL if the line is unknown */
	uint32_t line;
	const char *declared_at; /* of an inlined function, as FILE:LINE with no folder; or NULL */
};

/*
 * The first place is the address's own line. Each later one is the call at which the one before
 * was inlined, so the last is in the physical function.
 */
struct source_chain {
	const struct source_place *places;
	size_t count;
	struct reason why_missing;    /* why the address has no line; its code is 0 if it has one */
	struct reason why_no_inlines; /* why it is not known whether calls were inlined there */
};
