/* The steps that make a profile, and what its formats ask of it. */
#include "profile.h"

#include <string.h>

#include "applications.h"
#include "backends.h"
#include "findings/findings.h"
#include "formats/oprofile/crosstab.h"
#include "labels.h"
#include "load.h"
#include "rows.h"
#include "timeline.h"
#include "warnings.h"

static const struct sort_order default_order = {
	{ SORT_DOMAIN, SORT_LAYER, SORT_IMAGE, SORT_SYMBOL }, 4
};

struct error *profile_keep(struct profile *profile, const char **string)
{
	uint32_t id = intern_add_string(&profile->strings, *string);

	TRY_ALLOC(id);
	*string = intern_get(&profile->strings, id);
	return NULL;
}

struct error *profile_keep_buffer(struct profile *profile, struct buffer *text, const char **out)
{
	*out = buffer_string(text);
	TRY_ALLOC(!text->failed);
	return profile_keep(profile, out);
}

struct error *profile_keep_reason(struct profile *profile, const struct reason *reason,
				  const struct reason **out)
{
	struct reason kept;

	/* Its padding is compared too. */
	memset(&kept, 0, sizeof(kept));
	kept.code = reason->code;
	kept.path = reason->path ?: "";
	kept.detail = reason->detail ?: "";
	kept.number = reason->number;
	TRY(profile_keep(profile, &kept.path));
	TRY(profile_keep(profile, &kept.detail));

	uint32_t id = intern_add(&profile->reasons, &kept, sizeof(kept));

	TRY_ALLOC(id);
	*out = intern_get(&profile->reasons, id);
	return NULL;
}

bool profile_sorts_by(const struct profile *profile, enum sort_key key)
{
	for (size_t i = 0; i < profile->sort.len; i++)
		if (profile->sort.keys[i] == key)
			return true;
	return false;
}

struct span profile_span(const struct profile *profile)
{
	struct span span = { UINT64_MAX, 0 };

	vec_each(recording, &profile->recordings) {
		span.start = MIN(span.start, recording->machine.start_time);
		span.end = MAX(span.end, recording->end_time);
	}
	return span_within(span, profile->window);
}

bool *profile_used_functions(const struct profile *profile)
{
	AUTO_FREE bool *nodes = calloc(profile->nodes.len + 1, sizeof(*nodes));
	bool *used = nodes ? calloc(profile->functions.keys.len + 1, sizeof(*used)) : NULL;

	if (!used)
		return NULL;
	vec_each(entry, &profile->entries) {
		for (uint32_t id = entry->node; id && !nodes[id];
		     id = BY_ID(profile->nodes, id)->caller)
			nodes[id] = used[BY_ID(profile->nodes, id)->function] = true;
	}
	return used;
}

bool *profile_used_contexts(const struct profile *profile)
{
	bool *used = calloc(profile->contexts.keys.len + 1, sizeof(*used));

	if (!used)
		return NULL;
	vec_each(entry, &profile->entries)
		used[entry->context] = true;
	return used;
}

uint32_t profile_main_table(const struct profile *profile)
{
	vec_each(id, &profile->table_order)
		if (BY_ID(profile->tables, *id)->shown.samples)
			return *id;
	vec_each(id, &profile->table_order)
		if (BY_ID(profile->tables, *id)->unsampled)
			return *id;
	return 0;
}

bool table_has_source(const struct table *table, const char *name)
{
	vec_each(source, &table->sources)
		if (strcmp(*source, name) == 0)
			return true;
	return false;
}

bool table_is_trace(const struct table *table)
{
	return table->sources.len && strcmp(table->sources.data[0], "trace") == 0;
}

static int table_rank(const struct table *table)
{
	if (table_is_trace(table) || table->is_off_cpu)
		return 2;
	return table->has_guest_samples ? 0 : 1;
}

static struct error *order_tables(struct profile *profile)
{
	vec_each(entry, &profile->entries) {
		const struct context *context = profile_context(profile, entry->context);
		struct table *table = BY_ID(profile->tables, context->table);

		tally_add(&table->shown, entry->tally);
		if (profile_domain(profile, context_domain(profile, context))->is_guest)
			table->has_guest_samples = true;
	}
	for (int rank = 0; rank <= 2; rank++) {
		for (uint32_t id = 1; id <= profile->tables.len; id++) {
			const struct table *table = BY_ID(profile->tables, id);

			if (table->passes_filter && table_rank(table) == rank)
				TRY_ALLOC(vec_push(&profile->table_order, id));
		}
	}
	return NULL;
}

static int compare_accounts(const void *left, const void *right, void *opaque)
{
	const struct profile *profile = opaque;
	const struct account *a = BY_ID(profile->accounts, *(const uint32_t *)left);
	const struct account *b = BY_ID(profile->accounts, *(const uint32_t *)right);

	return strcmp(a->host, b->host) ?: compare_domains(profile, a->domain, b->domain);
}

static int compare_vcpus(const void *a, const void *b)
{
	return COMPARE(((const struct vcpu_account *)a)->vcpu,
		       ((const struct vcpu_account *)b)->vcpu);
}

static struct error *order_accounts(struct profile *profile)
{
	u32_vec *order = &profile->account_order;

	for (uint32_t id = 1; id <= profile->accounts.len; id++) {
		struct account *account = BY_ID(profile->accounts, id);

		vec_sort(&account->vcpus, compare_vcpus);
		if (account->passes_filter)
			TRY_ALLOC(vec_push(order, id));
	}
	if (order->len)
		qsort_r(order->data, order->len, sizeof(*order->data), compare_accounts, profile);
	return NULL;
}

/* A filter that picks tasks or code asks for whatever it lets through. */
static bool asks_for_own(const struct report_request *request)
{
	const uint32_t picks = FILTER_BIT(FILTER_COMM) | FILTER_BIT(FILTER_PID) |
			       FILTER_BIT(FILTER_TID) | FILTER_BIT(FILTER_IMAGE) |
			       FILTER_BIT(FILTER_SYMBOL);

	return request->shows_own || filter_kinds_in_use(&request->filter) & picks;
}

static bool has_rows_by_name(const struct profile *profile)
{
	return profile_sorts_by(profile, SORT_IMAGE) || profile_sorts_by(profile, SORT_SYMBOL) ||
	       profile_sorts_by(profile, SORT_SRCLINE) || profile_sorts_by(profile, SORT_COMM);
}

static void sort_by_waits(struct profile *profile)
{
	static const struct sort_order with_waits = {
		{ SORT_DOMAIN, SORT_WAIT, SORT_LAYER, SORT_IMAGE, SORT_SYMBOL }, 5
	};

	vec_each(table, &profile->tables)
		if (table->is_off_cpu && table->passes_filter)
			profile->sort = with_waits;
}

static struct error *load(const struct report_request *request, struct profile **out)
{
	const struct report_format *format = request->format;
	struct profile *profile = *out = calloc(1, sizeof(*profile));

	TRY_ALLOC(profile);
	profile->request = request;
	profile->sort = request->sort.len ? request->sort : default_order;
	profile->keeps_stacks = format->needs_stacks || request->with_callers ||
				request->has_call_graph || request_sums_calls(request);
	if (format->keys)
		TRY(sort_order_add(&profile->sort, format->keys));
	if (format->by_application)
		TRY(sort_order_add(&profile->sort, "pid,tid,cpu"));
	profile->opens_own = asks_for_own(request);
	profile->folds_own = format->folds_own && !profile->opens_own && has_rows_by_name(profile);
	TRY(load_inputs(profile));
	timeline_finish(&profile->timeline);
	if (!request->sort.len && !format->keys && !format->by_application)
		sort_by_waits(profile);
	TRY(order_tables(profile));
	TRY(order_accounts(profile));
	TRY(label_domains(profile));
	TRY(finish_backends(profile));
	TRY(label_images(profile));
	TRY(label_functions(&profile, 1));
	TRY(label_lines(profile));
	if (format->by_application)
		TRY(find_applications(profile));
	else if (!format->needs_stacks)
		TRY(build_rows(profile));
	TRY(warn_of_what_is_missing(profile));
	return make_findings(profile);
}

struct error *profile_load(const struct report_request *request, struct profile **out)
{
	CLEANUP(profile_destroyp) struct profile *baseline = NULL;
	CLEANUP(profile_destroyp) struct profile *profile = NULL;

	if (request->baseline)
		TRY(load(request->baseline, &baseline));
	TRY(load(request, &profile));
	profile->baseline = TAKE(baseline);
	if (request->format->prepare)
		TRY(request->format->prepare(profile));
	*out = TAKE(profile);
	return NULL;
}

static void account_deinit(struct account *account)
{
	vec_each(vcpu, &account->vcpus)
		vec_deinit(&vcpu->waited_for);
	vec_deinit(&account->vcpus);
	vec_deinit(&account->waited_for);
	vec_deinit(&account->settings);
	vec_deinit(&account->serves);
}

void profile_destroy(struct profile *profile)
{
	if (!profile)
		return;
	crosstab_destroy(profile->crosstab);
	profile_destroy(profile->baseline);
	vec_each(recording, &profile->recordings)
		string_vec_deinit(&recording->only_images);
	vec_each(account, &profile->accounts)
		account_deinit(account);
	vec_each(table, &profile->tables) {
		vec_deinit(&table->sources);
		vec_deinit(&table->rows);
		for (size_t i = 0; i < RELATION_COUNT; i++)
			vec_deinit(&table->relatives[i].rows);
	}
	intern_deinit(&profile->strings);
	vec_deinit(&profile->recordings);
	intern_deinit(&profile->domains);
	vec_deinit(&profile->domain_labels);
	vec_deinit(&profile->accounts);
	vec_deinit(&profile->account_order);
	intern_deinit(&profile->services);
	vec_deinit(&profile->service_labels);
	intern_deinit(&profile->images);
	vec_deinit(&profile->image_labels);
	intern_deinit(&profile->functions);
	map_deinit(&profile->namesake_labels);
	vec_deinit(&profile->line_labels);
	vec_deinit(&profile->nodes);
	intern_deinit(&profile->contexts);
	vec_deinit(&profile->entries);
	vec_deinit(&profile->streams);
	vec_deinit(&profile->tables);
	vec_deinit(&profile->table_order);
	intern_deinit(&profile->row_cells);
	timeline_deinit(&profile->timeline);
	vec_deinit(&profile->sites);
	vec_deinit(&profile->periods);
	vec_deinit(&profile->programs);
	vec_deinit(&profile->guest_applications);
	intern_deinit(&profile->reasons);
	intern_deinit(&profile->unsampled_keys);
	vec_deinit(&profile->unsampled_weights);
	intern_deinit(&profile->stalls);
	vec_deinit(&profile->stall_tallies);
	intern_deinit(&profile->notes);
	vec_deinit(&profile->warnings);
	vec_deinit(&profile->findings);
	free(profile);
}

const warning_vec *profile_warnings(const struct profile *profile)
{
	return &profile->warnings;
}

bool profile_is_damaged(const struct profile *profile)
{
	return profile->is_damaged;
}
