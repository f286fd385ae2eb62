#include "gaps.h"

#include <string.h>
#include <sys/utsname.h>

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
		const char *reason;
		const char *domain; /* NULL if it goes without saying */
	} key;
	uint32_t image; /* one of those with that label */
	struct tally tally;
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
		       ?: strcmp(a->key.domain ?: "", b->key.domain ?: "")
		       ?: strcmp(a->key.reason, b->key.reason);
}

static const char *cut_remedy(const struct profile *profile, const struct image *image)
{
	if (profile_domain(profile, image->domain)->is_guest || image->layer == LAYER_XEN)
		return "the callers could not be followed; build that code with "
		       "-fno-omit-frame-pointer";
	if (image->layer != LAYER_USER)
		return "the kernel gave no more frames; raise kernel.perf_event_max_stack";
	return "the outer callers are missing; use -g instead of --call-graph=fp, or if the stack "
	       "is deeper than -g copies (--stack-size, at most 64K) or the code lacks unwind "
	       "tables, build with -fno-omit-frame-pointer and use --call-graph=fp";
}

/* Why the entry lacks that, and in which image; NULL if it does not. */
static const char *find_reason(const struct profile *profile, const struct entry *entry,
			       enum gap_kind kind, uint32_t *image)
{
	const struct function *function = entry_function(profile, entry);

	if (kind == GAP_CUT) {
		*image = profile_context(profile, entry->context)->cut_in;
		return *image ? cut_remedy(profile, profile_image(profile, *image)) : NULL;
	}
	*image = function->image;
	if (kind == GAP_NO_LINE)
		return function->no_line;
	return function->symbol ? NULL : profile_image(profile, *image)->unnamed;
}

static struct error *group(const struct profile *profile, uint32_t table, enum gap_kind kind,
			   gap_vec *gaps)
{
	CLEANUP(intern_deinit) struct intern keys = { 0 };

	vec_each(entry, &profile->entries) {
		const struct context *context = profile_context(profile, entry->context);
		struct gap gap = { 0 };

		gap.key.reason = find_reason(profile, entry, kind, &gap.image);
		if (context->table != table || !gap.key.reason)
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

/* Elsewhere, what happens to be installed must not make one recording's reports differ. */
static bool is_this_host(const struct machine_def *machine)
{
	struct utsname names;

	return uname(&names) == 0 && strcmp(names.nodename, machine->host) == 0;
}

/* Where the image's debug file is to be had. Without a build id, no file could be trusted. */
static void append_sources(const struct profile *profile, const struct image *image,
			   const char *reason, struct buffer *line)
{
	const struct machine_def *machine = &BY_ID(profile->recordings, image->recording)->machine;
	bool is_guest = profile_domain(profile, image->domain)->is_guest;
	bool has_build_id = strcmp(image->build_id, "none") != 0;
	bool is_program = image->layer == LAYER_USER && *image->path == '/';
	AUTO_BUFFER struct buffer package = { 0 };

	if (is_program && !has_build_id && !strstr(reason, "build id"))
		buffer_printf(line, "; it has no build id by which to check another file");
	if (!has_build_id || (image->layer == LAYER_USER && !is_program))
		return;

	bool is_packaged = is_program && !is_guest && is_this_host(machine) &&
			   find_debug_package(image->path, image->build_id, &package);
	bool lacks_root = is_program && is_guest && !strstr(reason, "--guest-root");

	/* The recorder may have said the rest already. */
	if (strstr(reason, "--image-path")) {
		if (is_packaged)
			buffer_printf(line, "; the package to install is %s",
				      buffer_string(&package));
		return;
	}
	buffer_printf(line, strstr(reason, "; ") ? "; or " : "; ");
	if (is_packaged)
		buffer_printf(line, "install %s, ", buffer_string(&package));
	else if (image->layer == LAYER_XEN)
		buffer_printf(line, "install Xen's debug package, ");
	else if (!is_program && !is_guest)
		buffer_printf(line, "install linux-image-%s-dbg or kernel-debuginfo, ",
			      machine->kernel_release);
	else if (lacks_root)
		buffer_printf(line, "give the guest's files with --guest-root, ");
	buffer_printf(
		line,
		"report with --image-path to a folder that has build id %s unstripped, or set "
		"DEBUGINFOD_URLS",
		image->build_id);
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
	const char *reason = gap->key.reason;
	AUTO_BUFFER struct buffer line = { 0 };

	append_count(table, kind, gap->tally, &line);
	buffer_printf(&line, "%s%s%s: %s", gap->key.label, gap->key.domain ? " of domain " : "",
		      gap->key.domain ?: "", *reason ? reason : "no symbol covers these addresses");

	/* A reason for a lack of lines brings its own remedy if a debug file would not help. */
	if (kind == GAP_NO_LINE ? !strstr(reason, "; ")
				: kind == GAP_UNNAMED && *reason && image->layer == LAYER_USER)
		append_sources(profile, image, reason, &line);
	TRY_ALLOC(!line.failed);
	TRY(warn(profile, ORDINARY, table, "%s", buffer_string(&line)));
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
	TRY(warn(profile, ORDINARY, table, "%s%s; %s", buffer_string(&line),
		 plural_words(lumped, "other image").text,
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
