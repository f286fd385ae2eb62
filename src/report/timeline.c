/* Puts samples, waiting time and losses into buckets of time. */
#include "timeline.h"

#include "formatting.h"

/* Ten times what the page shows at once, so that there is something to zoom into. */
#define BUCKETS_WANTED 3000
#define BUCKET_MIN_NS (10 * NS_PER_MS)
#define COARSENING 10
/* With more, the page would be slow, and it does without the detail. */
#define FINE_CELLS_MAX 250000
#define INTERVALS_MAX 100000

static uint64_t round_length(uint64_t least)
{
	static const uint64_t steps[] = { 1, 2, 5 };

	for (uint64_t power = BUCKET_MIN_NS;; power *= 10)
		for (size_t i = 0; i < ARRAY_LEN(steps); i++)
			if (least <= steps[i] * power)
				return steps[i] * power;
}

void timeline_begin(struct profile *profile, struct span span)
{
	struct timeline *timeline = &profile->timeline;
	const uint64_t length = span.end - MIN(span.start, span.end);

	timeline->start = span.end - length;
	timeline->bucket_ns = profile->request->interval ?: round_length(length / BUCKETS_WANTED);
	timeline->is_fine = !profile->request->interval &&
			    length / timeline->bucket_ns > BUCKETS_WANTED / COARSENING;
	/* So that the times of long intervals need no fractions. */
	if (profile->request->interval >= WHOLE_SECONDS_FROM)
		timeline->start -= timeline->start % NS_PER_S;
}

static struct error *series_add(struct series *series, struct time_cell cell)
{
	const uint64_t key = pair_key(cell.subject, cell.bucket);
	const uint64_t id = map_get(&series->cell_ids, key);

	if (id && id <= series->cells.len)
		tally_add(&BY_ID(series->cells, id)->tally, cell.tally);
	else
		TRY_ALLOC(vec_push(&series->cells, cell) &&
			  map_put(&series->cell_ids, key, series->cells.len));
	return NULL;
}

static void series_deinit(struct series *series)
{
	vec_deinit(&series->cells);
	map_deinit(&series->cell_ids);
}

static struct error *coarsen(struct timeline *timeline)
{
	for (enum series_kind kind = 0; kind < SERIES_COUNT; kind++) {
		CLEANUP(series_deinit) struct series fine = timeline->series[kind];

		timeline->series[kind] = (struct series){ 0 };
		vec_each(cell, &fine.cells) {
			cell->bucket /= COARSENING;
			TRY(series_add(&timeline->series[kind], *cell));
		}
	}
	timeline->bucket_ns *= COARSENING;
	timeline->is_fine = false;
	return NULL;
}

static uint64_t bucket_of(const struct timeline *timeline, uint64_t time)
{
	return (time - MIN(time, timeline->start)) / timeline->bucket_ns;
}

/* A recording may grow while it is read, far beyond the span that it seemed to have. */
static struct error *make_room(struct profile *profile, uint64_t time)
{
	struct timeline *timeline = &profile->timeline;
	const size_t cells = timeline->series[SERIES_OF_ENTRIES].cells.len +
			     timeline->series[SERIES_OF_WAITS].cells.len;

	if (profile->request->interval && bucket_of(timeline, time) >= INTERVALS_MAX)
		return error_new("--interval: there would be more than %s intervals; give a longer "
				 "one, or less time with --since and --until",
				 format_count(INTERVALS_MAX).text);
	while (!profile->request->interval &&
	       (bucket_of(timeline, time) >= 2 * (uint64_t)BUCKETS_WANTED ||
		(timeline->is_fine && cells > FINE_CELLS_MAX)))
		TRY(coarsen(timeline));
	return NULL;
}

static struct error *add_at(struct profile *profile, enum series_kind kind, uint32_t subject,
			    uint64_t time, struct tally tally)
{
	struct timeline *timeline = &profile->timeline;

	TRY(make_room(profile, time));
	return series_add(
		&timeline->series[kind],
		(struct time_cell){ subject, (uint32_t)bucket_of(timeline, time), tally });
}

static struct error *spread(struct profile *profile, enum series_kind kind, uint32_t subject,
			    struct span during, uint64_t weight)
{
	const struct timeline *timeline = &profile->timeline;
	const uint64_t last = during.end - MIN(during.end, 1);

	TRY(make_room(profile, last));
	for (uint64_t at = MIN(during.start, last); weight;) {
		const uint64_t bucket = bucket_of(timeline, at);
		uint64_t share = weight, edge = last;

		if (bucket < bucket_of(timeline, last)) {
			edge = timeline->start + (bucket + 1) * timeline->bucket_ns;
			share = (uint64_t)((__uint128_t)weight * (edge - at) / (during.end - at));
		}
		if (share)
			TRY(add_at(profile, kind, subject, at, (struct tally){ 0, share }));
		weight -= share;
		at = edge;
	}
	return NULL;
}

static struct error *find_track(struct profile *profile, struct track track, uint32_t *id)
{
	*id = intern_add(&profile->timeline.tracks, &track, sizeof(track));
	TRY_ALLOC(*id);
	return NULL;
}

/* Intervals need no stacks, and a week of them would not fit in memory. */
static struct error *find_subject(struct profile *profile, uint32_t entry, enum series_kind *kind,
				  uint32_t *subject)
{
	const struct context *context =
		profile_context(profile, BY_ID(profile->entries, entry)->context);

	*kind = profile->request->format->needs_stacks ? SERIES_OF_ENTRIES : SERIES_OF_WORK;
	*subject = entry;
	if (*kind == SERIES_OF_ENTRIES)
		return NULL;
	return find_track(profile, (struct track){ context->table, context->account }, subject);
}

static struct error *keep_sample(struct profile *profile, struct timed_sample sample)
{
	if (profile->request->format->times == TIMES_OF_SAMPLES)
		TRY_ALLOC(vec_push(&profile->timeline.samples, sample));
	return NULL;
}

struct error *timeline_add_sample(struct profile *profile, uint32_t entry,
				  const struct sample *sample)
{
	enum series_kind kind;
	uint32_t subject;

	if (!request_has_buckets(profile->request))
		return keep_sample(profile,
				   (struct timed_sample){ sample->time, sample->weight, entry });
	TRY(find_subject(profile, entry, &kind, &subject));
	return add_at(profile, kind, subject, sample->time, (struct tally){ 1, sample->weight });
}

struct error *timeline_add_unsampled(struct profile *profile, uint32_t entry, struct span during,
				     uint64_t weight)
{
	enum series_kind kind;
	uint32_t subject;

	if (!request_has_buckets(profile->request))
		return keep_sample(profile, (struct timed_sample){ during.end, weight, entry });
	TRY(find_subject(profile, entry, &kind, &subject));
	return spread(profile, kind, subject, during, weight);
}

struct error *timeline_add_wait(struct profile *profile, uint32_t account, struct span during,
				uint64_t ns)
{
	uint32_t track;

	if (!request_has_buckets(profile->request) || !ns)
		return NULL;
	TRY(find_track(profile, (struct track){ .account = account }, &track));
	return spread(profile, SERIES_OF_WAITS, track, during, ns);
}

struct error *timeline_add_loss(struct profile *profile, struct track track, uint64_t time,
				struct tally lost)
{
	uint32_t id;

	if (!request_has_buckets(profile->request) || tally_is_empty(lost))
		return NULL;
	TRY(find_track(profile, track, &id));
	return add_at(profile, SERIES_OF_LOSSES, id, time, lost);
}

struct error *timeline_add_recorded(struct profile *profile, struct span span)
{
	span = span_within(span, profile->window);
	span.start = MAX(span.start, profile->timeline.start);
	if (!request_has_buckets(profile->request) || span.start >= span.end)
		return NULL;
	TRY(make_room(profile, span.end - 1));
	TRY_ALLOC(vec_push(&profile->timeline.recorded, span));
	return NULL;
}

static int compare_samples(const void *left, const void *right)
{
	const struct timed_sample *a = left, *b = right;

	return COMPARE(a->time, b->time) ?: COMPARE(a->entry, b->entry);
}

static int compare_spans(const void *a, const void *b)
{
	return COMPARE(((const struct span *)a)->start, ((const struct span *)b)->start);
}

void timeline_finish(struct timeline *timeline)
{
	struct span *last = timeline->recorded.data;

	vec_sort(&timeline->samples, compare_samples);
	if (!timeline->recorded.len)
		return;
	vec_sort(&timeline->recorded, compare_spans);
	vec_each(span, &timeline->recorded) {
		if (span->start <= last->end)
			last->end = MAX(last->end, span->end);
		else
			*++last = *span;
	}
	timeline->recorded.len = (size_t)(last - timeline->recorded.data) + 1;
}

void timeline_deinit(struct timeline *timeline)
{
	vec_deinit(&timeline->samples);
	for (enum series_kind kind = 0; kind < SERIES_COUNT; kind++)
		series_deinit(&timeline->series[kind]);
	intern_deinit(&timeline->tracks);
	vec_deinit(&timeline->recorded);
}
