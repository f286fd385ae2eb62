/* Sorts a profile's buckets into series, and encodes each within Pyroscope's default limits. */
#include "slices.h"

#include <ctype.h>

#include "formats/pprof.h"

#define MAX_SAMPLES 16000
#define MAX_DEPTH 1000 /* of a deeper stack, Pyroscope would drop the innermost frames */

struct slice_key {
	uint32_t bucket, table, account, layer;
};

struct keyed_sample {
	struct slice_key key;
	struct pprof_sample sample;
};

struct slicer {
	const struct profile *profile;
	struct slice_visitor visitor;
	VEC(struct keyed_sample) sorted;
	pprof_sample_vec samples; /* of the series and bucket at hand */
	struct pprof_content content;
	struct slice slice;
	char type[128], domid[16];
};

static void slicer_deinit(struct slicer *slicer)
{
	vec_deinit(&slicer->sorted);
	vec_deinit(&slicer->samples);
	buffer_deinit(&slicer->slice.pprof);
}

static int compare_keys(const struct slice_key *a, const struct slice_key *b)
{
	return COMPARE(a->bucket, b->bucket) ?: COMPARE(a->table, b->table) ?:
	       COMPARE(a->account, b->account) ?: COMPARE(a->layer, b->layer);
}

static int compare_samples(const void *left, const void *right)
{
	const struct keyed_sample *a = left, *b = right;

	return compare_keys(&a->key, &b->key) ?: COMPARE(a->sample.entry, b->sample.entry);
}

static struct error *sort_samples(struct slicer *slicer)
{
	const struct profile *profile = slicer->profile;

	vec_each(cell, &profile->timeline.series[SERIES_OF_ENTRIES].cells) {
		const struct entry *entry = BY_ID(profile->entries, cell->subject);
		const struct context *context = profile_context(profile, entry->context);
		const struct slice_key key = { cell->bucket, context->table, context->account,
					       entry_function(profile, entry)->layer };

		TRY_ALLOC(vec_push(&slicer->sorted,
				   (struct keyed_sample){ key, { entry, cell->tally } }));
	}
	vec_sort(&slicer->sorted, compare_samples);
	return NULL;
}

/* Both stores put it in a selector like a metric's name, with colons between the parts. */
static void name_type(struct slicer *slicer, const struct table *table)
{
	const char *type = pprof_type(table);

	snprintf(slicer->type, sizeof(slicer->type), "%s%s",
		 isalpha((unsigned char)*type) ? "" : "event_", type);
	for (char *at = slicer->type; *at; at++)
		*at = isalnum((unsigned char)*at) ? *at : '_';
}

static void add_label(struct slice *slice, const char *name, const char *value)
{
	if (value && *value)
		slice->labels[slice->label_count++] = (struct slice_label){ name, value };
}

static void set_labels(struct slicer *slicer, const struct slice_key *key)
{
	const struct table *table = BY_ID(slicer->profile->tables, key->table);
	const struct account *account = BY_ID(slicer->profile->accounts, key->account);
	const struct domain *domain = profile_domain(slicer->profile, account->domain);
	struct slice *slice = &slicer->slice;

	name_type(slicer, table);
	snprintf(slicer->domid, sizeof(slicer->domid), "%u", domain->domid);
	slice->label_count = 0;
	add_label(slice, "__name__", strcmp(slicer->type, "cpu") ? slicer->type : "process_cpu");
	add_label(slice, "domain", slicer->domid);
	add_label(slice, "domain_name", domain->name);
	add_label(slice, "domain_uuid", domain->uuid);
	add_label(slice, "event", table->event);
	add_label(slice, "host", account->host);
	add_label(slice, "layer", key->layer < LAYER_COUNT ? layer_name(key->layer) : "unknown");
	add_label(slice, "service_name", "xprof");
}

static struct span span_of(const struct profile *profile, uint32_t bucket)
{
	const struct span whole = profile_span(profile);
	const uint64_t edge = profile->timeline.start + bucket * SLICE_INTERVAL;
	const uint64_t start = MAX(edge, whole.start);

	/* Without a duration, Parca takes a profile for a snapshot and not a sum. */
	return (struct span){ start,
			      MAX(MIN(edge + SLICE_INTERVAL, whole.end), start + NS_PER_MS) };
}

static struct error *encode(struct slicer *slicer)
{
	struct slice *slice = &slicer->slice;

	for (;; slicer->content.count /= 2) {
		slice->pprof.len = 0;
		TRY(pprof_encode(slicer->profile, &slicer->content, &slice->pprof,
				 &slice->plain_size));
		if (slice->plain_size <= SLICE_MAX_BYTES || slicer->content.count == 1)
			return NULL;
	}
}

static struct error *visit_series(struct slicer *slicer, const struct slice_key *key)
{
	struct pprof_content *content = &slicer->content;

	set_labels(slicer, key);
	*content = (struct pprof_content){ .table = BY_ID(slicer->profile->tables, key->table),
					   .type = slicer->type,
					   .count = MAX_SAMPLES,
					   .span = span_of(slicer->profile, key->bucket),
					   .is_for_store = true,
					   .max_depth = MAX_DEPTH };
	for (size_t done = 0; done < slicer->samples.len; done += content->count) {
		content->samples = slicer->samples.data + done;
		content->count =
			MIN(MIN(2 * content->count, MAX_SAMPLES), slicer->samples.len - done);
		TRY(encode(slicer));
		slicer->slice.time = content->span.start;
		TRY(slicer->visitor.visit(slicer->visitor.context, &slicer->slice));

		/* Of a series' profiles with one time, Pyroscope keeps only the first. */
		content->span.start += NS_PER_MS;
		content->span.end += NS_PER_MS;
	}
	return NULL;
}

struct error *slices_visit(const struct profile *profile, struct slice_visitor visitor)
{
	CLEANUP(slicer_deinit) struct slicer slicer = { .profile = profile, .visitor = visitor };

	TRY(sort_samples(&slicer));
	for (size_t i = 0; i < slicer.sorted.len; i++) {
		const struct keyed_sample *each = &slicer.sorted.data[i];

		TRY_ALLOC(vec_push(&slicer.samples, each->sample));
		if (i + 1 < slicer.sorted.len && !compare_keys(&each->key, &each[1].key))
			continue;
		TRY(visit_series(&slicer, &each->key));
		slicer.samples.len = 0;
	}
	return NULL;
}
