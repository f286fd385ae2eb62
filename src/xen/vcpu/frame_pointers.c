#include "frame_pointers.h"

#define MAX_FRAME_BYTES (1U << 20)
#define MAX_CALL_DISTANCE (UINT64_C(1) << 31)
#define HITS_TO_BEGIN 3
#define MISSES_TO_END 64
#define LONGEST_REST 256

enum cut_reason frame_pointers_walk(struct guest_pages *pages, const struct registers *registers,
				    uint64_t addresses[MAX_CHAIN_FRAMES], uint16_t *count)
{
	uint64_t floor = registers->general[REGISTER_SP];

	for (uint64_t frame = registers->general[REGISTER_BP]; frame;) {
		uint64_t words[2]; /* the caller's frame, and the return address */

		if (*count == MAX_CHAIN_FRAMES)
			return CUT_OWN_DEPTH;
		/* Without frame pointers the register holds anything: follow it only upwards. */
		if (frame % 8 || frame < floor || frame - floor > MAX_FRAME_BYTES ||
		    !guest_read(pages, &registers->paging, frame, words, sizeof(words)))
			return CUT_FRAME_POINTER;
		if (!words[1])
			return words[0] ? CUT_FRAME_POINTER : CUT_NONE;
		addresses[(*count)++] = words[1];
		floor = frame + sizeof(words);
		frame = words[0];
	}
	return *count > 1 ? CUT_NONE : CUT_FRAME_POINTER;
}

bool chain_finder_is_due(struct chain_finder *finder)
{
	if (!finder->rest)
		return true;
	finder->rest--;
	return false;
}

/* Any pointer into the stack may lead to one address of code, but seldom to two. */
static bool is_chain(const uint64_t *addresses, uint16_t count, enum cut_reason cut)
{
	uint16_t near = 1;

	while (near < count &&
	       addresses[near] - addresses[0] + MAX_CALL_DISTANCE < 2 * MAX_CALL_DISTANCE)
		near++;
	return near > 2 || (near == 2 && count == 2 && cut == CUT_NONE);
}

void chain_finder_add(struct chain_finder *finder, const uint64_t *addresses, uint16_t count,
		      enum cut_reason cut)
{
	bool hit = is_chain(addresses, count, cut);

	finder->hits = hit ? MIN(finder->hits + 1, HITS_TO_BEGIN) : 0;
	finder->misses = hit ? 0 : MIN(finder->misses + 1, LONGEST_REST);
	finder->rest = finder->misses;
	finder->found =
		finder->found ? finder->misses < MISSES_TO_END : finder->hits == HITS_TO_BEGIN;
}
