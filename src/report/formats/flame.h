/* Draws any tree as a flame graph: one SVG file, without a script. */
#pragma once

#include <stdio.h>

#include <xprof/base/error.h>
#include <xprof/base/vec.h>

/* The strings may be untrusted. */
struct flame_box {
	uint32_t parent; /* a lower index; the root is box 0 */
	const char *name;
	const char *tooltip;
	uint64_t weight; /* with its children's */
	uint32_t colour; /* 0xRRGGBB, light enough for black text */
};

typedef VEC(struct flame_box) flame_box_vec;

static inline void flame_box_vec_deinit(flame_box_vec *boxes)
{
	vec_deinit(boxes);
}

/* Whether a box would be seen. One that would not needs no tooltip, and its children no boxes. */
bool flame_shows(uint64_t weight, uint64_t root_weight);

/* Siblings are drawn in the order of their names. Boxes too narrow to see are left out. */
MUST_CHECK struct error *flame_write(const char *title, const struct flame_box *boxes, size_t count,
				     FILE *to);
