#include "gaps.h"

#include <string.h>

#include "remedies.h"
#include "warnings.h"
#include "words.h"

#define NOTABLE_PERCENT 1.0
#define LINES_MIN 3
#define LINES_MAX 10

enum gap_kind {
	GAP_CUT,
	GAP_UNNAMED,
	GAP_NO_LINE,
	GAP_KIND_COUNT,
};

/* The samples that lack one thing in one image, for one reason. */
struct gap {
	struct gap_key {
		const char *label;
		const struct reason *reason; /* NULL for a cut */
		const char *domain;	     /* NULL if it goes without saying */
		uint32_t cut, stream;	     /* for a cut */
	} key;
	uint32_t image; /* one of those with that label */
	struct tally tally;
	const struct entry *first_entry;
};

typedef VEC(struct gap) gap_vec;

static void gap_vec_deinit(gap_vec *gaps)
{
	vec_deinit(gaps);
}

static int compare_gaps(const void *left, const void *right)
{
	const struct gap *a = left, *b = right;

	if (a->tally.weight != b->tally.weight)
		return COMPARE(b->tally.weight, a->tally.weight);
	return strcmp(a->key.label, b->key.label)
		       ?: strcmp(a->key.domain ?: "", b->key.domain ?: "") ?: COMPARE(a->first_entry, b->first_entry);
}

/* Whether the entry lacks that. Then it says why, and in which image. */
static bool find_gap(const struct profile *profile, const struct entry *entry, enum gap_kind kind,
		     struct gap *gap)
{
	const struct context *context = profile_context(profile, entry->context);
	const struct function *function = entry_function(profile, entry);

	if (kind == GAP_CUT) {
		gap->image = context->cut_in;
		gap->key.cut = context->cut;
		gap->key.stream = BY_ID(profile->streams, context->stream)->first_alike;
		return gap->image;
	}
	gap->image = function->image;
	if (kind == GAP_NO_LINE)
		gap->key.reason = function->no_line;
	else if (!function->symbol)
		gap->key.reason = profile_image(profile, gap->image)->why_unnamed;
	return gap->key.reason;
}

static struct error *group(const struct profile *profile, uint32_t table, enum gap_kind kind,
			   gap_vec *gaps)
{
	CLEANUP(intern_deinit) struct intern keys = { 0 };

	vec_each(entry, &profile->entries) {
		const struct context *context = profile_context(profile, entry->context);
		struct gap gap = { .first_entry = entry };

		if (context->table != table || !find_gap(profile, entry, kind, &gap))
			continue;
		gap.key.label = *BY_ID(profile->image_labels, gap.image);
		if (profile->has_guests && profile_image(profile, gap.image)->layer != LAYER_XEN)
			gap.key.domain =
				*BY_ID(profile->domain_labels, context_domain(profile, context));

		uint32_t id = intern_add(&keys, &gap.key, sizeof(gap.key));

		TRY_ALLOC(id);
		if (id > gaps->len)
			TRY_ALLOC(vec_push(gaps, gap));
		tally_add(&BY_ID(*gaps, id)->tally, entry->tally);
	}
	vec_sort(gaps, compare_gaps);
	return NULL;
}

static void append_count(const struct table *table, enum gap_kind kind, struct tally tally,
			 struct buffer *line)
{
	if (kind == GAP_CUT)
		buffer_printf(line, "%s of %s cut short in ", count_words(tally.samples).text,
			      plural_words(table->shown.samples, "stack").text);
	else
		buffer_printf(line, "%s (%s)%s", plural_words(tally.samples, "sample").text,
			      share_words(tally.weight, table->shown.weight).text,
			      kind == GAP_UNNAMED ? " unnamed in " : " without a source line in ");
}

static void describe_last_warning(struct profile *profile, enum gap_kind kind, const char *image)
{
	static const enum warning_topic topics[GAP_KIND_COUNT] = {
		[GAP_CUT] = TOPIC_CUT, [GAP_UNNAMED] = TOPIC_UNNAMED
	};
	struct warning *warning = &profile->warnings.data[profile->warnings.len - 1];

	warning->topic = topics[kind];
	warning->image = image;
}

static struct error *warn_of_gap(struct profile *profile, const struct table *table,
				 enum gap_kind kind, const struct gap *gap)
{
	const struct image *image = profile_image(profile, gap->image);
	AUTO_BUFFER struct buffer line = { 0 };

	append_count(table, kind, gap->tally, &line);
	buffer_printf(&line, "%s%s%s: ", gap->key.label, gap->key.domain ? " of domain " : "",
		      gap->key.domain ?: "");
	if (kind == GAP_CUT)
		explain_cut(profile, image, BY_ID(profile->streams, gap->key.stream), gap->key.cut,
			    &line);
	else
		explain_reason(profile, image, gap->key.reason, &line);
	TRY_ALLOC(!line.failed);
	TRY(warn_of_share(profile, table, percent_of(gap->tally.weight, table->shown.weight), "%s",
			  buffer_string(&line)));
	describe_last_warning(profile, kind, gap->key.label);
	return NULL;
}

static struct error *warn_of_kind(struct profile *profile, uint32_t table_id, enum gap_kind kind)
{
	const struct table *table = BY_ID(profile->tables, table_id);
	CLEANUP(gap_vec_deinit) gap_vec gaps = { 0 };
	AUTO_BUFFER struct buffer line = { 0 };
	struct tally rest = { 0 };
	size_t lumped = 0;

	TRY(group(profile, table_id, kind, &gaps));
	for (size_t i = 0; i < gaps.len; i++) {
		const struct gap *gap = &gaps.data[i];
		bool is_notable =
			i < LINES_MAX &&
			percent_of(gap->tally.weight, table->shown.weight) >= NOTABLE_PERCENT;
		bool would_be_lumped_alone = !lumped && i + 1 == gaps.len;

		if (i < LINES_MIN || is_notable || would_be_lumped_alone) {
			TRY(warn_of_gap(profile, table, kind, gap));
		} else {
			tally_add(&rest, gap->tally);
			lumped++;
		}
	}
	if (!lumped)
		return NULL;
	append_count(table, kind, rest, &line);
	TRY(warn_of_share(profile, table, percent_of(rest.weight, table->shown.weight), "%s%s; %s",
			  buffer_string(&line), plural_words(lumped, "other image").text,
			  kind == GAP_CUT ? "--format=folded shows them under [cut]"
					  : "pick one with --image to see why"));
	describe_last_warning(profile, kind, NULL);
	return NULL;
}

struct error *warn_of_gaps(struct profile *profile, uint32_t table)
{
	if (table_is_trace(BY_ID(profile->tables, table)))
		return NULL;
	for (enum gap_kind kind = 0; kind < GAP_KIND_COUNT; kind++)
		TRY(warn_of_kind(profile, table, kind));
	return NULL;
}
