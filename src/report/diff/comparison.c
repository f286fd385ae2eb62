/* Pairs the functions of two profiles, and ranks their changes. */
#include "comparison.h"

#include <math.h>
#include <string.h>

#include "labels.h"

#define CLEAR_MOVE 0.1

void diff_destroy(struct diff *diff)
{
	if (!diff)
		return;
	for (int side = 0; side < SIDE_COUNT; side++) {
		profile_destroy(diff->inputs[side].profile);
		map_deinit(&diff->inputs[side].entry_ids);
		vec_deinit(&diff->inputs[side].entries);
		vec_each(domain, &diff->domains)
			vec_deinit(&domain->sides[side].waited_for);
	}
	intern_deinit(&diff->strings);
	intern_deinit(&diff->identities);
	vec_deinit(&diff->changes);
	vec_deinit(&diff->domains);
	map_deinit(&diff->domain_ids);
	free(diff);
}

const warning_vec *diff_warnings(const struct diff *diff, enum side side)
{
	return profile_warnings(diff->inputs[side].profile);
}

static struct error *observe(void *opaque, const struct profile *profile, const struct part *part,
			     const struct sample *sample, uint32_t context, uint32_t node)
{
	struct diff_input *input = opaque;
	const uint64_t key = pair_key(context, node);
	const double weight = (double)sample->weight;

	(void)profile;
	(void)part;
	if (!map_get(&input->entry_ids, key))
		TRY_ALLOC(vec_push(&input->entries,
				   (struct diff_entry){ .context = context, .node = node }) &&
			  map_put(&input->entry_ids, key, input->entries.len));
	moments_add(&BY_ID(input->entries, map_get(&input->entry_ids, key))->sum,
		    (struct moments){ 1, sample->weight, weight * weight });
	return NULL;
}

/* Compilers number the copies that they make of a function anew in each build. */
static size_t stable_length(const char *symbol)
{
	static const char *const marks[] = { ".isra.", ".constprop.", ".part.", ".lto_priv.",
					     ".llvm.", ".__uniq.",    ".cold" };
	size_t length = strlen(symbol);

	for (size_t i = 0; i < ARRAY_LEN(marks); i++) {
		const char *mark = strstr(symbol, marks[i]);
		const char *rest = mark ? mark + strlen(marks[i]) : NULL;

		if (mark && mark != symbol && (!*rest || strchr(".0123456789", *rest)))
			length = MIN(length, (size_t)(mark - symbol));
	}
	return length;
}

static struct error *keep(struct intern *strings, const char *text, size_t length, const char **out)
{
	uint32_t id = intern_add(strings, text, length);

	TRY_ALLOC(id);
	*out = intern_get(strings, id);
	return NULL;
}

struct error *diff_name_domain(struct intern *strings, const struct domain *domain,
			       const char **out)
{
	char numbered[32];

	snprintf(numbered, sizeof(numbered), "domain%u", domain->domid);

	const char *name = !domain->is_guest ? "" : *domain->name ? domain->name : numbered;

	return keep(strings, name, strlen(name), out);
}

struct error *diff_identify(struct intern *strings, const struct profile *profile, uint32_t context,
			    uint32_t function_id, struct function_identity *out)
{
	const struct function *function = profile_function(profile, function_id);
	const struct domain *domain =
		profile_domain(profile, context_domain(profile, profile_context(profile, context)));
	const char *image = *BY_ID(profile->image_labels, function->image);
	const char *label = function_label(profile, function);

	*out = (struct function_identity){ .layer = layer_name(function->layer) };
	TRY(diff_name_domain(strings, domain, &out->domain));
	TRY(keep(strings, image, strlen(image), &out->image));
	if (!label)
		return NULL;

	/* A label that says more than the name is needed whole. */
	return keep(strings, label,
		    strcmp(label, function->symbol) == 0 ? stable_length(label) : strlen(label),
		    &out->symbol);
}

/* Images go by name, as builds may lie in different folders, unless a side has two of that name. */
static struct error *label_alike(struct diff *diff)
{
	struct profile *const profiles[] = { diff->inputs[BEFORE].profile,
					     diff->inputs[AFTER].profile };
	CLEANUP(intern_deinit) struct intern ambiguous = { 0 };

	for (int side = 0; side < SIDE_COUNT; side++) {
		for (uint32_t id = 1; id <= profiles[side]->images.keys.len; id++) {
			const struct profile_image *image = profile_image(profiles[side], id);
			const char *label = *BY_ID(profiles[side]->image_labels, id);

			if (*image->path == '/' && *label == '/')
				TRY_ALLOC(intern_add_string(&ambiguous, image->name));
		}
	}
	for (int side = 0; side < SIDE_COUNT; side++) {
		for (uint32_t id = 1; id <= profiles[side]->images.keys.len; id++) {
			const struct profile_image *image = profile_image(profiles[side], id);
			const bool needs_path = *image->path && intern_find(&ambiguous, image->name,
									    strlen(image->name));

			*BY_ID(profiles[side]->image_labels, id) =
				needs_path ? image->path : image->name;
		}
	}
	return label_functions(profiles, SIDE_COUNT);
}

static uint32_t find_like_table(const struct profile *profile, const struct table *like)
{
	vec_each(id, &profile->table_order) {
		const struct table *table = BY_ID(profile->tables, *id);

		if (table->shown.samples && strcmp(table->event, like->event) == 0 &&
		    strcmp(table->unit, like->unit) == 0)
			return *id;
	}
	return 0;
}

static struct error *choose_tables(struct diff *diff)
{
	struct diff_input *before = &diff->inputs[BEFORE], *after = &diff->inputs[AFTER];
	const struct table *mains[SIDE_COUNT];

	for (int side = 0; side < SIDE_COUNT; side++) {
		const struct diff_input *input = &diff->inputs[side];
		uint32_t id = profile_main_table(input->profile);

		if (!id || !BY_ID(input->profile->tables, id)->shown.samples)
			return error_new("%s has no samples to compare; check the filters, and see "
					 "xprof info",
					 input->path);
		mains[side] = BY_ID(input->profile->tables, id);
	}
	vec_each(id, &before->profile->table_order) {
		const struct table *table = BY_ID(before->profile->tables, *id);

		before->table = *id;
		after->table = table->shown.samples ? find_like_table(after->profile, table) : 0;
		diff->event = table->event;
		diff->unit = table->unit;
		if (after->table)
			return NULL;
	}
	return error_new("%s has %s in %s, but %s has %s in %s; record both with the same -e",
			 before->path, mains[BEFORE]->event, mains[BEFORE]->unit, after->path,
			 mains[AFTER]->event, mains[AFTER]->unit);
}

/* It comes from the same count as its domain's weights, so it is taken to be as noisy as they. */
static struct error *add_unsampled_entries(struct diff_input *input)
{
	const struct profile *profile = input->profile;
	AUTO_FREE struct moments *sampled = calloc(profile->accounts.len + 1, sizeof(*sampled));

	TRY_ALLOC(sampled);
	vec_each(entry, &input->entries) {
		const struct context *context = profile_context(profile, entry->context);

		if (context->table == input->table)
			moments_add(&sampled[context->account], entry->sum);
	}
	vec_each(entry, &profile->entries) {
		const struct context *context = profile_context(profile, entry->context);
		const struct moments *domain = &sampled[context->account];
		const double weight = (double)entry->tally.weight;
		const double grain =
			domain->weight ? domain->squares / (double)domain->weight : weight;

		if (context->is_unsampled)
			TRY_ALLOC(vec_push(
				&input->entries,
				(struct diff_entry){ entry->context,
						     entry->node,
						     { 0, entry->tally.weight, weight * grain } }));
	}
	return NULL;
}

static struct error *add_input(struct diff *diff, enum side side)
{
	struct diff_input *input = &diff->inputs[side];
	struct profile *profile = input->profile;

	TRY(add_unsampled_entries(input));
	TRY(diff_add_accounts(diff, side));
	vec_each(entry, &input->entries) {
		struct function_identity identity;
		struct domain_change *domain;

		if (profile_context(profile, entry->context)->table != input->table)
			continue;
		TRY(diff_identify(&diff->strings, profile, entry->context,
				  BY_ID(profile->nodes, entry->node)->function, &identity));

		uint32_t id = intern_add(&diff->identities, &identity, sizeof(identity));

		TRY_ALLOC(id && vec_resize(&diff->changes, diff->identities.keys.len));
		BY_ID(diff->changes, id)->identity = intern_get(&diff->identities, id);
		moments_add(&BY_ID(diff->changes, id)->sums[side], entry->sum);
		moments_add(&diff->wholes[side], entry->sum);
		TRY(diff_find_domain(diff, identity.domain, &domain));
		moments_add(&domain->sides[side].sum, entry->sum);
	}
	return NULL;
}

/*
 * Where Xen counted a domain's time, only its split among the rows is sampled. That test is so keen
 * that it would mark the drift between any two runs, so it is kept for a count that clearly moved.
 */
static void judge_by_counts(const struct diff *diff, struct change *change, const char *name)
{
	const uint64_t id =
		map_get(&diff->domain_ids, intern_find(&diff->strings, name, strlen(name)));
	const struct domain_side *sides = BY_ID(diff->domains, id)->sides;
	const struct moments domain[SIDE_COUNT] = { sides[BEFORE].sum, sides[AFTER].sum };
	double totals[SIDE_COUNT];

	for (enum side side = 0; side < SIDE_COUNT; side++) {
		if (!sides[side].is_counted ||
		    !(diff->options.absolute || diff->inputs[side].is_counted))
			return;
		totals[side] = diff->options.absolute ? (double)domain[side].weight
						      : diff_percent(diff, domain, side);
	}
	if (fabs(totals[AFTER] - totals[BEFORE]) > CLEAR_MOVE * fmax(totals[BEFORE], totals[AFTER]))
		change->p_value = counted_p_value(change->sums, domain, totals);
}

void diff_judge(const struct diff *diff, struct change *change, const char *domain, size_t count)
{
	const struct moments *sums = change->sums;

	if (diff->options.absolute) {
		change->amount = (double)sums[AFTER].weight - (double)sums[BEFORE].weight;
		change->p_value = weight_p_value(sums, diff->wholes);
	} else {
		change->amount = diff_percent(diff, sums, AFTER) - diff_percent(diff, sums, BEFORE);
		change->p_value = share_p_value(sums, diff->wholes);
	}
	if (domain)
		judge_by_counts(diff, change, domain);

	/* Bonferroni's correction holds however the rows depend on each other. */
	change->p_value = fmin(1, change->p_value * (double)count);
}

/* Where one share's gain is another's loss, rounding must not decide: the gain comes first. */
static double rank(const struct change *change)
{
	return fabs(change->amount) * (change->amount > 0 ? 1 + 1e-9 : 1);
}

static int compare_changes(const void *left, const void *right)
{
	const struct change *a = left, *b = right;
	const struct function_identity *x = a->identity, *y = b->identity;

	return COMPARE(rank(b), rank(a)) ?: strcmp(x->domain, y->domain) ?:
	       strcmp(x->image, y->image) ?: strcmp(x->symbol ?: "", y->symbol ?: "") ?:
	       strcmp(x->layer, y->layer);
}

struct error *diff_load(struct report_request *const requests[SIDE_COUNT],
			struct diff_options options, struct diff **out)
{
	static const struct report_format rows = { .name = "diff" };
	static const struct report_format stacks = { .name = "diff", .needs_stacks = true };
	CLEANUP(diff_destroyp) struct diff *diff = calloc(1, sizeof(*diff));

	TRY_ALLOC(diff);
	diff->options = options;
	for (int side = 0; side < SIDE_COUNT; side++) {
		struct report_request *request = requests[side];

		request->format = options.with_stacks ? &stacks : &rows;
		request->observe = observe;
		request->observer = &diff->inputs[side];
		diff->inputs[side].path = request->inputs.data[0];
		TRY(profile_load(request, &diff->inputs[side].profile));
	}
	TRY(choose_tables(diff));
	TRY(label_alike(diff));
	TRY(add_input(diff, BEFORE));
	TRY(add_input(diff, AFTER));
	diff_check_counts(diff);
	vec_each(change, &diff->changes)
		diff_judge(diff, change, change->identity->domain, diff->changes.len);
	vec_sort(&diff->changes, compare_changes);
	*out = TAKE(diff);
	return NULL;
}
