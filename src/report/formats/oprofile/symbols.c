/*
 * OProfile knows no domains or recordings, so its symbols and binaries each stand for several of
 * the profile's functions and images. They are numbered as the samples meet them: the XML shows it.
 */
#include "crosstab.h"

#include <string.h>

#include "namesakes.h"

static struct error *adopt(struct crosstab *crosstab, const struct profile *profile,
			   const char **string)
{
	return *string && profile != crosstab->profile ? profile_keep(crosstab->profile, string)
						       : NULL;
}

struct error *add_binary(struct crosstab *crosstab, const struct profile *profile,
			 struct binary binary, uint32_t *id)
{
	TRY(adopt(crosstab, profile, &binary.name));
	TRY(adopt(crosstab, profile, &binary.path));
	TRY_ALLOC(*id = intern_add(&crosstab->binaries, &binary, sizeof(binary)));
	return NULL;
}

/* Interned. */
struct symbol_key {
	const char *linkage, *build;
	uint64_t start;
	uint32_t image, layer;
};

static struct error *make_key(struct crosstab *crosstab, const struct profile *profile,
			      const struct function *function, uint64_t start,
			      struct symbol_key *key)
{
	*key = (struct symbol_key){ function->linkage,
				    profile_image(profile, function->image)->build_id, start, 0,
				    function->layer };

	/* Without a build id, only the addresses within one profile can be compared. */
	if (strcmp(key->build, "none") == 0)
		key->build = profile->baseline ? "none, later" : "none";
	TRY(profile_keep(crosstab->profile, &key->build));
	TRY(adopt(crosstab, profile, &key->linkage));
	return add_binary(crosstab, profile, function_binary(profile, function), &key->image);
}

struct error *find_symbol(struct crosstab *crosstab, const struct profile *profile,
			  const struct function *function, uint64_t start, uint32_t *id)
{
	struct symbol_key key;

	TRY(make_key(crosstab, profile, function, start, &key));
	*id = intern_find(&crosstab->symbol_keys, &key, sizeof(key));
	return NULL;
}

static struct error *add_symbol(struct crosstab *crosstab, const struct profile *profile,
				uint32_t function, uint32_t *id)
{
	struct crosstab_symbol symbol = { .function = profile_function(profile, function),
					  .site = BY_ID(profile->sites, function) };
	struct symbol_key key;

	TRY(make_key(crosstab, profile, symbol.function, symbol.site->start, &key));
	symbol.image = key.image;
	symbol.build = key.build;
	TRY_ALLOC(*id = intern_add(&crosstab->symbol_keys, &key, sizeof(key)));
	TRY_ALLOC(*id <= crosstab->symbols.len || vec_push(&crosstab->symbols, symbol));
	return NULL;
}

static struct error *add_entries(struct crosstab *crosstab, const struct profile *profile)
{
	u32_vec *ids = &crosstab->symbol_ids[profile != crosstab->profile];
	uint32_t binary;

	TRY_ALLOC(vec_resize(ids, profile->functions.keys.len));
	vec_each(entry, &profile->entries) {
		const uint32_t depth = entry_recording(profile, entry)->machine.oprofile.depth;

		for (uint32_t node = entry->node, i = 0; entry->tally.samples && node && i <= depth;
		     node = BY_ID(profile->nodes, node)->caller, i++) {
			const uint32_t function = BY_ID(profile->nodes, node)->function;

			if (!*BY_ID(*ids, function))
				TRY(add_symbol(crosstab, profile, function, BY_ID(*ids, function)));
		}
	}
	vec_each(program, &profile->programs)
		if (program->name)
			TRY(add_binary(crosstab, profile, *program, &binary));
	return NULL;
}

static struct error *label_symbols(struct crosstab *crosstab)
{
	CLEANUP(namesake_vec_deinit) namesake_vec all = { 0 };

	for (uint32_t id = 1; id <= crosstab->symbols.len; id++) {
		const struct crosstab_symbol *symbol = BY_ID(crosstab->symbols, id);
		const struct namesake namesake = {
			.function = function_name_of(symbol->function),
			.domain = "",
			.image = crosstab_binary(crosstab, symbol->image)->name,
			.build = symbol->build,
			.id = id,
		};

		TRY_ALLOC(!symbol->function->linkage || vec_push(&all, namesake));
	}
	TRY(label_namesakes(&all, &crosstab->profile->strings));
	vec_each(namesake, &all)
		BY_ID(crosstab->symbols, namesake->id)->label = namesake->label;
	return NULL;
}

struct error *add_symbols(struct crosstab *crosstab)
{
	if (crosstab->profile->baseline)
		TRY(add_entries(crosstab, crosstab->profile->baseline));
	TRY(add_entries(crosstab, crosstab->profile));
	return label_symbols(crosstab);
}

static bool is_listed(const string_vec *patterns, const struct function *function)
{
	const struct function_name name = function_name_of(function);

	vec_each(pattern, patterns)
		if (name.linkage ? function_matches(*pattern, &name)
				 : pattern_matches(*pattern, NO_SYMBOLS))
			return true;
	return false;
}

bool symbol_is_wanted(const struct op_options *options, const struct crosstab_symbol *symbol)
{
	return (!options->symbols.len || is_listed(&options->symbols, symbol->function)) &&
	       !is_listed(&options->excluded_symbols, symbol->function);
}
