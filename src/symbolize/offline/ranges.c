/* Sorted address ranges of DIEs, searched for the innermost one. */
#include "ranges.h"

#define RANGES_MAX (1U << 25)

struct error *ranges_add(struct ranges *ranges, Dwarf_Die *die, uint32_t owner, uint32_t depth)
{
	Dwarf_Addr base, start, end;

	for (ptrdiff_t at = 0; (at = dwarf_ranges(die, at, &base, &start, &end)) > 0;) {
		if (ranges->all.len >= RANGES_MAX)
			return error_new("its debug information has too many address ranges");
		if (start <= 1)
			ranges->discarded_end = MAX(ranges->discarded_end, end);
		else if (start < end)
			TRY_ALLOC(vec_push(&ranges->all,
					   (struct range){ start, end, 0, owner, depth }));
	}
	return NULL;
}

static int compare_starts(const void *a, const void *b)
{
	return COMPARE(((const struct range *)a)->start, ((const struct range *)b)->start);
}

void ranges_finish(struct ranges *ranges)
{
	uint64_t reach = 0;

	vec_sort(&ranges->all, compare_starts);
	vec_each(range, &ranges->all)
		range->reach = reach = MAX(reach, range->end);
}

uint32_t ranges_find(const struct ranges *ranges, uint64_t address)
{
	const struct range *all = ranges->all.data, *best = NULL;
	size_t after = 0;

	for (size_t limit = ranges->all.len; after < limit;) {
		size_t middle = after + (limit - after) / 2;

		if (all[middle].start <= address)
			after = middle + 1;
		else
			limit = middle;
	}
	while (after && all[after - 1].reach > address) {
		const struct range *range = &all[--after];

		if (address < range->end &&
		    (!best || range->depth > best->depth ||
		     (range->depth == best->depth && range->owner < best->owner)))
			best = range;
	}
	return best ? best->owner : 0;
}
