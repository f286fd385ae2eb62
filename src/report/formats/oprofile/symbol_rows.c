/* The rows of opreport's lists of symbols, in text and XML: with addresses, calls or a baseline. */
#include "crosstab.h"

/* Two builds of a program may lie in different folders, and are still to be compared. */
static struct error *match_by_name(struct crosstab *crosstab, struct row_key *row)
{
	struct crosstab_symbol symbol = *BY_ID(crosstab->symbols, row->symbol);
	uint32_t *const binaries[] = { &row->app, &symbol.image };

	for (size_t i = 0; i < ARRAY_LEN(binaries); i++)
		TRY(add_binary(crosstab, NULL,
			       (struct binary){ crosstab_binary(crosstab, *binaries[i])->name, "" },
			       binaries[i]));
	if (symbol.label)
		TRY(profile_keep(crosstab->profile, &symbol.label));

	const uint64_t key[] = { symbol.image, (uintptr_t)symbol.label };

	TRY_ALLOC(row->symbol = intern_add(&crosstab->symbol_keys, key, sizeof(key)));
	TRY_ALLOC(row->symbol <= crosstab->symbols.len || vec_push(&crosstab->symbols, symbol));
	return NULL;
}

static struct error *add_symbol_row(const struct posting *posting, uint32_t function, uint32_t *id)
{
	struct crosstab *crosstab = posting->crosstab;
	const struct profile *profile = posting->profile;
	struct row_key key = { ROW_SYMBOL, ROOT_ROW, 0, symbol_id(posting, function), 0 };

	TRY(add_binary(crosstab, profile,
		       application_of(profile, posting->entry->context,
				      profile_function(profile, function), posting->separate),
		       &key.app));
	if (crosstab->profile->baseline)
		TRY(match_by_name(crosstab, &key));
	return add_row(crosstab, key, BY_ID(crosstab->symbols, key.symbol)->site->first_line, id);
}

/* Lists another symbol's row among the owner's callers or callees. */
static struct error *add_call(struct crosstab *crosstab, uint32_t owner, enum row_kind list,
			      enum row_kind kind, uint32_t other, uint32_t *id)
{
	const struct crosstab_row named = *crosstab_row(crosstab, other);

	TRY(add_row(crosstab, (struct row_key){ .kind = list, .parent = owner },
		    (struct source_line){ 0 }, id));
	return add_row(crosstab, (struct row_key){ kind, *id, named.key.app, named.key.symbol, 0 },
		       named.place, id);
}

/* A sample counts once for a call, however often a recursion repeats it. */
static struct error *post_call(const struct posting *posting, uint32_t owner, enum row_kind list,
			       enum row_kind kind, uint32_t other)
{
	uint32_t id;

	TRY(add_call(posting->crosstab, owner, list, kind, other, &id));

	struct crosstab_row *call = BY_ID(posting->crosstab->rows, id);

	if (call->last_entry == posting->entry)
		return NULL;
	call->last_entry = posting->entry;
	TRY(add_to_row(posting, call->key.parent));
	return add_to_row(posting, id);
}

static struct error *post_calls(const struct posting *posting, uint32_t callee)
{
	const struct profile *profile = posting->profile;
	uint32_t depth = entry_recording(profile, posting->entry)->machine.oprofile.depth;

	TRY(post_call(posting, callee, ROW_CALLEES, ROW_SELF, callee));
	for (uint32_t node = posting->entry->node;
	     depth && (node = BY_ID(profile->nodes, node)->caller); depth--) {
		uint32_t caller, self;

		TRY(add_symbol_row(posting, BY_ID(profile->nodes, node)->function, &caller));

		/* A function has its own line among its callees even if it has no samples. */
		TRY(add_call(posting->crosstab, caller, ROW_CALLEES, ROW_SELF, caller, &self));
		TRY(post_call(posting, callee, ROW_CALLERS, ROW_CALL, caller));
		TRY(post_call(posting, caller, ROW_CALLEES, ROW_CALL, callee));
		callee = caller;
	}
	return NULL;
}

static struct error *post_symbol(const struct posting *posting)
{
	const struct report_request *request = posting->profile->request;
	uint32_t id;

	TRY(add_symbol_row(posting, posting->function, &id));
	TRY(add_to_row(posting, id));
	if (request->with_callers)
		return post_calls(posting, id);
	return request->with_addresses ? post_address(posting, id) : NULL;
}

struct error *crosstab_of_symbols(struct profile *profile)
{
	return crosstab_build(profile, post_symbol);
}
