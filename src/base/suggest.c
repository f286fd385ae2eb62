/* Finds the known name that is nearest to a mistyped one. */
#include <xprof/base/suggest.h>

#include <ctype.h>
#include <stdio.h>
#include <string.h>

#define MAX_LETTERS 63

/* Insertions, deletions, replacements and swaps of neighbours each count as one. */
static size_t edit_distance(const char *a, size_t a_length, const char *b, size_t b_length)
{
	uint8_t cost[MAX_LETTERS + 1][MAX_LETTERS + 1] = { { 0 } };

	for (size_t i = 0; i <= a_length; i++) {
		for (size_t j = 0; j <= b_length; j++) {
			int best = (int)(i + j);

			if (i && j) {
				bool differ =
					tolower((uint8_t)a[i - 1]) != tolower((uint8_t)b[j - 1]);

				best = MIN(MIN(cost[i - 1][j], cost[i][j - 1]) + 1,
					   cost[i - 1][j - 1] + differ);
			}
			if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
				best = MIN(best, cost[i - 2][j - 2] + 1);
			cost[i][j] = (uint8_t)best;
		}
	}
	return cost[a_length][b_length];
}

void suggestion_consider(struct suggestion *suggestion, const char *known)
{
	size_t length = strnlen(suggestion->typed, MAX_LETTERS);
	size_t distance =
		edit_distance(suggestion->typed, length, known, strnlen(known, MAX_LETTERS));

	if (distance > MAX(length / 3, 1) ||
	    (suggestion->advice[0] && distance >= suggestion->distance))
		return;
	suggestion->distance = distance;
	snprintf(suggestion->advice, sizeof(suggestion->advice), "did you mean %s? ", known);
}
