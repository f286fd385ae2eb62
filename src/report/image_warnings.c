/* Warns, image by image, of samples that lack callers, a name or a source line. */
#include "image_warnings.h"

#include <string.h>

#include "formatting.h"
#include "remedies.h"
#include "runtime_advice.h"
#include "warnings.h"

#define NOTABLE_PERCENT 1.0
#define LINES_MIN 3
#define LINES_MAX 10

enum missing {
	MISSING_CALLERS,
	MISSING_NAME,
	MISSING_LINE,
	MISSING_COUNT,
};

/* The samples that lack one thing in one image, for one reason. */
struct sample_group {
	struct sample_group_key {
		const char *label;
		const struct reason *reason; /* NULL for a cut */
		const char *domain;	     /* NULL if it goes without saying */
		uint32_t cut, stream;	     /* for a cut */
	} key;
	uint32_t image; /* one of those with that label */
	struct tally tally;
	const struct entry *first_entry;
};

typedef VEC(struct sample_group) group_vec;

static void group_vec_deinit(group_vec *groups)
{
	vec_deinit(groups);
}

static int compare_groups(const void *left, const void *right)
{
	const struct sample_group *a = left, *b = right;

	if (a->tally.weight != b->tally.weight)
		return COMPARE(b->tally.weight, a->tally.weight);
	return strcmp(a->key.label, b->key.label)
		       ?: strcmp(a->key.domain ?: "", b->key.domain ?: "") ?: COMPARE(a->first_entry, b->first_entry);
}

/* Nothing is amiss with such a guest, so one line stands for all of its images, and its stacks. */
static bool is_of_other_system(const struct profile *profile, uint32_t image)
{
	const struct reason *reason = profile_image(profile, image)->why_unnamed;

	return reason->code == UNNAMED_GUEST_NOT_LINUX;
}

/* Whether the entry lacks that. Then it says why, and in which image. */
static bool is_lacking(const struct profile *profile, const struct entry *entry, enum missing kind,
		       struct sample_group *group)
{
	const struct context *context = profile_context(profile, entry->context);
	const struct function *function = entry_function(profile, entry);

	if (context->is_own && !profile->opens_own)
		return false;
	if (kind == MISSING_CALLERS) {
		group->image = context->cut_in;
		group->key.cut = context->cut;
		group->key.stream = BY_ID(profile->streams, context->stream)->first_alike;
		return group->image && !is_of_other_system(profile, group->image);
	}
	group->image = function->image;
	if (kind == MISSING_LINE)
		group->key.reason = function->no_line;
	else if (!function->symbol || function->is_unnamed)
		group->key.reason = profile_image(profile, group->image)->why_unnamed;
	return group->key.reason;
}

static struct error *group_samples(const struct profile *profile, uint32_t table, enum missing kind,
				   group_vec *groups)
{
	CLEANUP(intern_deinit) struct intern keys = { 0 };

	vec_each(entry, &profile->entries) {
		const struct context *context = profile_context(profile, entry->context);
		struct sample_group group = { .first_entry = entry };

		if (context->table != table || !is_lacking(profile, entry, kind, &group))
			continue;
		group.key.label = kind == MISSING_NAME && is_of_other_system(profile, group.image)
					  ? "the code"
					  : *BY_ID(profile->image_labels, group.image);
		if (cut_is_inside(group.key.cut))
			group.key.label = "[cut]";
		if (profile->has_guests && profile_image(profile, group.image)->layer != LAYER_XEN)
			group.key.domain =
				*BY_ID(profile->domain_labels, context_domain(profile, context));

		uint32_t id = intern_add(&keys, &group.key, sizeof(group.key));

		TRY_ALLOC(id);
		if (id > groups->len)
			TRY_ALLOC(vec_push(groups, group));
		tally_add(&BY_ID(*groups, id)->tally, entry->tally);
	}
	vec_sort(groups, compare_groups);
	return NULL;
}

/* reason is NULL for a cut, and for several groups together. */
static void append_count(const struct table *table, enum missing kind, const struct reason *reason,
			 struct tally tally, struct buffer *line)
{
	const char *lack = reason && reason->code == NO_LINE_SPLIT_DWARF
				   ? " without inlined calls in "
				   : " without a source line in ";

	if (kind == MISSING_CALLERS)
		buffer_printf(line, "%s of %s cut short in ", format_count(tally.samples).text,
			      format_plural(table->shown.samples, "stack").text);
	else
		buffer_printf(line, "%s (%s)%s", format_plural(tally.samples, "sample").text,
			      format_share(tally.weight, table->shown.weight).text,
			      kind == MISSING_NAME ? " unnamed in " : lack);
}

static void describe_last_warning(struct profile *profile, enum missing kind, const char *image)
{
	static const enum warning_topic topics[MISSING_COUNT] = {
		[MISSING_CALLERS] = TOPIC_CUT, [MISSING_NAME] = TOPIC_UNNAMED
	};
	struct warning *warning = &profile->warnings.data[profile->warnings.len - 1];

	warning->topic = topics[kind];
	warning->image = image;
}

static struct error *warn_of_group(struct profile *profile, const struct table *table,
				   enum missing kind, const struct sample_group *group)
{
	const struct profile_image *image = profile_image(profile, group->image);
	AUTO_BUFFER struct buffer line = { 0 };

	const bool is_inside = cut_is_inside(group->key.cut);

	if (is_inside)
		buffer_printf(&line, "%s of %s lack frames in the middle, at ",
			      format_count(group->tally.samples).text,
			      format_plural(table->shown.samples, "stack").text);
	else
		append_count(table, kind, group->key.reason, group->tally, &line);
	buffer_printf(&line, "%s%s%s: ", group->key.label, group->key.domain ? " of domain " : "",
		      group->key.domain ?: "");
	if (kind == MISSING_CALLERS)
		explain_cut(profile, image, BY_ID(profile->streams, group->key.stream),
			    group->key.cut, &line);
	else
		explain_reason(profile, image, group->key.reason, &line);
	TRY_ALLOC(!line.failed);
	TRY(warn_of_share(profile, table, percent_of(group->tally.weight, table->shown.weight),
			  "%s", buffer_string(&line)));
	describe_last_warning(profile, kind,
			      is_of_other_system(profile, group->image) ? NULL : group->key.label);
	return NULL;
}

static struct error *warn_of_kind(struct profile *profile, uint32_t table_id, enum missing kind)
{
	const struct table *table = BY_ID(profile->tables, table_id);
	CLEANUP(group_vec_deinit) group_vec groups = { 0 };
	AUTO_BUFFER struct buffer line = { 0 };
	struct tally rest = { 0 };
	size_t lumped = 0;

	TRY(group_samples(profile, table_id, kind, &groups));
	for (size_t i = 0; i < groups.len; i++) {
		const struct sample_group *group = &groups.data[i];
		bool is_notable =
			i < LINES_MAX &&
			percent_of(group->tally.weight, table->shown.weight) >= NOTABLE_PERCENT;
		bool would_be_lumped_alone = !lumped && i + 1 == groups.len;

		if (i < LINES_MIN || is_notable || would_be_lumped_alone) {
			TRY(warn_of_group(profile, table, kind, group));
		} else {
			tally_add(&rest, group->tally);
			lumped++;
		}
	}
	if (!lumped)
		return NULL;
	append_count(table, kind, NULL, rest, &line);
	TRY(warn_of_share(profile, table, percent_of(rest.weight, table->shown.weight), "%s%s; %s",
			  buffer_string(&line), format_plural(lumped, "other image").text,
			  kind == MISSING_CALLERS ? "--format=folded shows them under [cut]"
						  : "pick one with --image to see why"));
	describe_last_warning(profile, kind, NULL);
	return NULL;
}

struct error *warn_of_images(struct profile *profile, uint32_t table)
{
	if (table_is_trace(BY_ID(profile->tables, table)))
		return NULL;
	for (enum missing kind = 0; kind < MISSING_COUNT; kind++)
		TRY(warn_of_kind(profile, table, kind));
	return warn_of_interpreters(profile, table);
}
