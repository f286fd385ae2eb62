/* Draws any tree as a flame graph: one SVG file, without a script. */
#pragma once

#include <stdio.h>

#include <xprof/base/error.h>

/* The strings may be untrusted. */
struct flame_box {
	uint32_t parent; /* a lower index; the root is box 0 */
	const char *name;
	const char *tooltip;
	uint64_t weight; /* with its children's */
	uint32_t colour; /* 0xRRGGBB, light enough for black text */
};

/* Siblings are drawn in the order of their names. Boxes too narrow to see are left out. */
MUST_CHECK struct error *flame_write(const char *title, const struct flame_box *boxes, size_t count,
				     FILE *to);
