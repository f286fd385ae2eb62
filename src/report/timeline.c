/* Puts samples and waiting time into buckets of time. */
#include "timeline.h"

#define BUCKETS_WANTED 300
#define BUCKET_MIN_NS (10 * NS_PER_MS)

/* A recording may grow while it is read. What lies even beyond this goes in the last bucket. */
#define BUCKETS_MAX 1200

void timeline_begin(struct timeline *timeline, struct span span)
{
	static const uint64_t steps[] = { 1, 2, 5 };
	uint64_t length = span.end - MIN(span.start, span.end);

	timeline->start = span.end - length;
	for (uint64_t power = BUCKET_MIN_NS; !timeline->bucket_ns; power *= 10)
		for (size_t i = 0; i < ARRAY_LEN(steps) && !timeline->bucket_ns; i++)
			if (length / BUCKETS_WANTED <= steps[i] * power)
				timeline->bucket_ns = steps[i] * power;
}

static uint32_t bucket_of(const struct timeline *timeline, uint64_t time)
{
	uint64_t bucket = (time - MIN(time, timeline->start)) / timeline->bucket_ns;

	return (uint32_t)MIN(bucket, BUCKETS_MAX - 1);
}

static struct error *add_cell(struct timeline *timeline, struct time_cell cell)
{
	uint64_t key = pair_key(cell.entry, cell.bucket);
	uint64_t id = map_get(&timeline->cell_ids, key);

	if (id)
		tally_add(&BY_ID(timeline->cells, id)->tally, cell.tally);
	else
		TRY_ALLOC(vec_push(&timeline->cells, cell) &&
			  map_put(&timeline->cell_ids, key, timeline->cells.len));
	return NULL;
}

struct error *timeline_add_sample(struct timeline *timeline, uint32_t entry,
				  const struct sample *sample)
{
	return add_cell(timeline, (struct time_cell){ entry,
						      bucket_of(timeline, sample->time),
						      { 1, sample->weight } });
}

/* Takes from a span, and from an amount that is spread evenly over it, their first bucket's part.
 */
static uint64_t take_share(const struct timeline *timeline, struct span *during, uint64_t *amount,
			   uint32_t *bucket)
{
	uint32_t last = bucket_of(timeline, during->end - MIN(during->end, 1));
	uint64_t share = *amount;

	*bucket = MIN(bucket_of(timeline, during->start), last);
	if (*bucket < last) {
		uint64_t edge = timeline->start + (*bucket + 1) * timeline->bucket_ns;

		share = (uint64_t)((__uint128_t)share * (edge - during->start) /
				   (during->end - during->start));
		during->start = edge;
	}
	*amount -= share;
	return share;
}

struct error *timeline_add_unsampled(struct timeline *timeline, uint32_t entry, struct span during,
				     uint64_t weight)
{
	while (weight) {
		struct time_cell cell = { .entry = entry };

		cell.tally.weight = take_share(timeline, &during, &weight, &cell.bucket);
		if (cell.tally.weight)
			TRY(add_cell(timeline, cell));
	}
	return NULL;
}

struct error *timeline_add_wait(struct timeline *timeline, uint32_t account, struct span during,
				uint64_t ns)
{
	while (ns) {
		uint32_t bucket;
		uint64_t share = take_share(timeline, &during, &ns, &bucket);
		uint64_t key = pair_key(account, bucket);

		if (share)
			TRY_ALLOC(map_put(&timeline->waits, key,
					  saturating_add(map_get(&timeline->waits, key), share)));
	}
	return NULL;
}

static int compare_samples(const void *left, const void *right)
{
	const struct timed_sample *a = left, *b = right;

	return COMPARE(a->time, b->time) ?: COMPARE(a->entry, b->entry);
}

void timeline_sort(struct timeline *timeline)
{
	vec_sort(&timeline->samples, compare_samples);
}

void timeline_deinit(struct timeline *timeline)
{
	vec_deinit(&timeline->samples);
	vec_deinit(&timeline->cells);
	map_deinit(&timeline->cell_ids);
	map_deinit(&timeline->waits);
}
