/* Stacks that read the same must share a line, so they are merged in a tree of their labels. */
#include "formats.h"

#include <inttypes.h>
#include <string.h>

#include "words.h"

struct branch {
	uint32_t parent;
	uint32_t label;
	uint32_t first_child;
	uint32_t next_sibling;
	struct tally tally; /* of the stacks that end here */
};

/* Where a node of the profile was last put: entries with the same first frames share callers. */
struct placement_hint {
	uint32_t base;
	uint32_t branch;
};

struct folder {
	const struct profile *profile;
	struct intern labels;
	VEC(struct branch) branches; /* indexed by id; 0 is the root, and has no label */
	struct map children;	     /* by parent and label */
	u32_vec function_labels;
	u32_vec context_bases;
	VEC(struct placement_hint) hints;
	u32_vec path;
	struct buffer text;
};

static void folder_deinit(struct folder *folder)
{
	intern_deinit(&folder->labels);
	vec_deinit(&folder->branches);
	map_deinit(&folder->children);
	vec_deinit(&folder->function_labels);
	vec_deinit(&folder->context_bases);
	vec_deinit(&folder->hints);
	vec_deinit(&folder->path);
	buffer_deinit(&folder->text);
}

static struct error *make_label(struct folder *folder, const char *name, bool bracket,
				uint32_t *label)
{
	struct buffer *text = &folder->text;

	text->len = 0;
	append_printable(text, bracket ? "[" : "");
	append_printable(text, name);
	append_printable(text, bracket ? "]" : "");
	for (size_t i = 0; i < text->len; i++)
		if (text->data[i] == ';')
			text->data[i] = ':';
	*label = text->failed ? 0 : intern_add(&folder->labels, text->data, text->len);
	TRY_ALLOC(*label);
	return NULL;
}

/* Moves *branch to its child with that label. */
static struct error *descend(struct folder *folder, uint32_t label, uint32_t *branch)
{
	uint64_t key = pair_key(*branch, label);
	uint64_t child = map_get(&folder->children, key);

	if (!child) {
		child = folder->branches.len;
		TRY_ALLOC(child < INT32_MAX &&
			  vec_push(&folder->branches,
				   (struct branch){ .parent = *branch, .label = label }) &&
			  map_put(&folder->children, key, child));
	}
	*branch = (uint32_t)child;
	return NULL;
}

static struct error *descend_by_name(struct folder *folder, const char *name, uint32_t *branch)
{
	uint32_t label;

	TRY(make_label(folder, name, false, &label));
	return descend(folder, label, branch);
}

static struct error *descend_by_function(struct folder *folder, uint32_t id, uint32_t *branch)
{
	uint32_t *label = BY_ID(folder->function_labels, id);

	if (!*label) {
		const struct function *function = profile_function(folder->profile, id);
		const char *image = *BY_ID(folder->profile->image_labels, function->image);
		bool is_bracketed = image[0] == '[' && image[strlen(image) - 1] == ']';

		TRY(make_label(folder, function->symbol ?: image,
			       !function->symbol && !is_bracketed, label));
	}
	return descend(folder, *label, branch);
}

/* The branch for the frames that come before any function: domain, command and the cut. */
static struct error *find_base(struct folder *folder, uint32_t context_id, uint32_t *base)
{
	const struct profile *profile = folder->profile;
	const struct context *context = profile_context(profile, context_id);
	char domain[32];

	*base = *BY_ID(folder->context_bases, context_id);
	if (*base)
		return NULL;
	if (profile->has_guests) {
		snprintf(domain, sizeof(domain), "domain%u",
			 profile_domain(profile, context_domain(profile, context))->domid);
		TRY(descend_by_name(folder, domain, base));
	}
	if (context->comm)
		TRY(descend_by_name(folder, context->comm, base));
	if (context->cut_in)
		TRY(descend_by_name(folder, "[cut]", base));
	*BY_ID(folder->context_bases, context_id) = *base;
	return NULL;
}

static struct error *add_entry(struct folder *folder, const struct entry *entry)
{
	const struct profile *profile = folder->profile;
	u32_vec *path = &folder->path;
	uint32_t base, branch;

	TRY(find_base(folder, entry->context, &base));
	branch = base;
	for (uint32_t node = entry->node; node; node = BY_ID(profile->nodes, node)->caller) {
		struct placement_hint hint = *BY_ID(folder->hints, node);

		if (hint.branch && hint.base == base) {
			branch = hint.branch;
			break;
		}
		TRY_ALLOC(vec_push(path, node));
	}
	while (path->len) {
		uint32_t node = path->data[--path->len];

		TRY(descend_by_function(folder, BY_ID(profile->nodes, node)->function, &branch));
		*BY_ID(folder->hints, node) = (struct placement_hint){ base, branch };
	}
	tally_add(&folder->branches.data[branch].tally, entry->tally);
	return NULL;
}

static int compare_labels_backwards(const void *a, const void *b, void *labels)
{
	return strcmp(intern_get(labels, *(const uint32_t *)b),
		      intern_get(labels, *(const uint32_t *)a));
}

/* Puts each branch's children in the order of their labels, sorting only the labels. */
static struct error *link_children(struct folder *folder)
{
	CLEANUP(u32_vec_deinit) u32_vec order = { 0 };
	CLEANUP(u32_vec_deinit) u32_vec first_with_label = { 0 };
	struct branch *branches = folder->branches.data;
	size_t count = folder->labels.keys.len;

	if (!count)
		return NULL;
	TRY_ALLOC(vec_resize(&order, count) && vec_resize(&first_with_label, count));
	for (uint32_t label = 1; label <= count; label++)
		*BY_ID(order, label) = label;
	qsort_r(order.data, count, sizeof(*order.data), compare_labels_backwards, &folder->labels);

	/* For now, next_sibling chains the branches that have the same label. */
	for (uint32_t id = 1; id < folder->branches.len; id++) {
		branches[id].next_sibling = *BY_ID(first_with_label, branches[id].label);
		*BY_ID(first_with_label, branches[id].label) = id;
	}
	vec_each(label, &order) {
		for (uint32_t id = *BY_ID(first_with_label, *label), next; id; id = next) {
			next = branches[id].next_sibling;
			branches[id].next_sibling = branches[branches[id].parent].first_child;
			branches[branches[id].parent].first_child = id;
		}
	}
	return NULL;
}

/* The weight that counts as one: that of the finest rate. 0 if counts are simply samples. */
static uint64_t weight_per_count(const struct profile *profile, uint32_t table)
{
	uint64_t finest = UINT64_MAX, lightest = UINT64_MAX, heaviest = 0;
	size_t streams = 0;
	bool has_period = false;

	vec_each(stream, &profile->streams) {
		if (stream->table != table || !stream->tally.samples)
			continue;
		streams++;
		has_period |= stream->period != 0;
		finest =
			MIN(finest, stream->period ?: stream->tally.weight / stream->tally.samples);
		lightest = MIN(lightest, stream->lightest);
		heaviest = MAX(heaviest, stream->heaviest);
	}

	/* Under -F, the kernel varies a counter's period in order to keep its rate the same. */
	bool is_one_frequency = streams == 1 && !has_period &&
				strcmp(BY_ID(profile->tables, table)->unit, "ns") != 0;

	return lightest == heaviest || is_one_frequency ? 0 : MAX(finest, 1);
}

/*
 * What rounding leaves over is carried to the next line. The lines under any frame are adjacent,
 * so every frame's width is within one count of the truth, however many small stacks it has.
 */
static uint64_t scaled_count(uint64_t weight, uint64_t per_count, uint64_t *carry)
{
	__uint128_t total = (__uint128_t)weight + *carry;

	*carry = (uint64_t)(total % per_count);
	return (uint64_t)(total / per_count);
}

static struct error *put_lines(struct folder *folder, uint64_t per_count, FILE *to)
{
	const struct branch *branches = folder->branches.data;
	struct buffer *line = &folder->text;
	uint64_t carry = per_count / 2;

	line->len = 0;
	for (uint32_t id = branches[0].first_child; id;) {
		const struct intern_key *label = BY_ID(folder->labels.keys, branches[id].label);
		struct tally tally = branches[id].tally;
		uint64_t count = per_count && tally.samples
					 ? scaled_count(tally.weight, per_count, &carry)
					 : tally.samples;

		buffer_append(line, label->bytes, label->size);
		buffer_append(line, ";", 1);
		TRY_ALLOC(!line->failed);
		if (count) {
			fwrite(line->data, 1, line->len - 1, to);
			fprintf(to, " %" PRIu64 "\n", count);
		}

		uint32_t next = branches[id].first_child;

		for (; !next && id; id = branches[id].parent) {
			line->len -= BY_ID(folder->labels.keys, branches[id].label)->size + 1;
			next = branches[id].next_sibling;
		}
		id = next;
	}
	return NULL;
}

struct error *write_folded(const struct profile *profile, FILE *to)
{
	CLEANUP(folder_deinit) struct folder folder = { .profile = profile };
	uint32_t table = profile_main_table(profile);

	if (!table)
		return NULL;
	TRY_ALLOC(vec_resize(&folder.branches, 1) &&
		  vec_resize(&folder.function_labels, profile->functions.keys.len) &&
		  vec_resize(&folder.context_bases, profile->contexts.keys.len) &&
		  vec_resize(&folder.hints, profile->nodes.len));
	vec_each(entry, &profile->entries)
		if (profile_context(profile, entry->context)->table == table)
			TRY(add_entry(&folder, entry));
	TRY(link_children(&folder));
	return put_lines(&folder, weight_per_count(profile, table), to);
}
