/* Finds the wanted function, and sums its samples by instruction and by line. */
#include "annotation.h"

#include <inttypes.h>
#include <string.h>

#include "formatting.h"
#include "namesakes.h"
#include "warnings.h"

#define CANDIDATES_SHOWN 10

enum name_verdict {
	UNWANTED = 1,
	WANTED,
};

void annotation_destroy(struct annotation *annotation)
{
	if (!annotation)
		return;
	profile_destroy(annotation->profile);
	map_deinit(&annotation->verdicts);
	intern_deinit(&annotation->candidate_keys);
	vec_deinit(&annotation->candidates);
	map_deinit(&annotation->hit_ids);
	vec_deinit(&annotation->hits);
	function_code_deinit(&annotation->code);
	vec_deinit(&annotation->lines);
	vec_deinit(&annotation->steps);
	free(annotation);
}

const warning_vec *annotation_warnings(const struct annotation *annotation)
{
	return profile_warnings(annotation->profile);
}

struct error *annotation_list_sources(const struct annotation *annotation, string_vec *paths)
{
	vec_each(file, &annotation->code.files)
		TRY(string_vec_add(paths, file->path));
	return NULL;
}

/* A name is no glob. But C++ parameters, which may have a star, are matched as they stand. */
static struct error *is_wanted(struct annotation *annotation, const struct function_name *name,
			       bool *out)
{
	AUTO_BUFFER struct buffer literal = { 0 };

	for (const char *at = annotation->symbol; *at; at++)
		buffer_printf(&literal, "%s%c", strchr("*?[\\", *at) ? "\\" : "", *at);
	*out = function_matches(buffer_string(&literal), name) ||
	       (strncmp(name->linkage, "_Z", 2) == 0 && strchr(annotation->symbol, '(') &&
		function_matches(annotation->symbol, name));
	TRY_ALLOC(!literal.failed);
	return NULL;
}

static struct error *judge_function(struct annotation *annotation, const struct profile *profile,
				    const struct part *part, const struct symbol_def *symbol,
				    uint32_t function)
{
	const struct function_name name = {
		.name = profile_function(profile, function)->symbol ?: "",
		.linkage = symbol->name,
		.aliases = symbol->aliases,
		.address = symbol_address(&part->images.data[symbol->image], symbol),
	};
	bool matches;

	TRY(is_wanted(annotation, &name, &matches));
	TRY_ALLOC(map_put(&annotation->verdicts, function, matches ? WANTED : UNWANTED));
	return NULL;
}

/* One build is the same code in any domain or recording. Other images are each their own. */
static struct error *find_candidate(struct annotation *annotation, const struct profile *profile,
				    const struct part *part, const struct frame_def *frame,
				    uint32_t function, uint32_t *id)
{
	const struct symbol_def *symbol = &part->symbols.data[frame->symbol];
	const struct image_def *def = &part->images.data[frame->image];
	const uint32_t image = profile_function(profile, function)->image;
	const uint64_t key[] = { (uintptr_t)profile_image(profile, image)->build_id,
				 def->build_id.size ? 0 : image,
				 (uintptr_t)profile_function(profile, function)->symbol,
				 def->placement,
				 symbol->start,
				 symbol->size };

	TRY_ALLOC(*id = intern_add(&annotation->candidate_keys, key, sizeof(key)));
	if (*id <= annotation->candidates.len)
		return NULL;

	const char *mangled =
		arena_copy(&annotation->code.strings, symbol->name, strlen(symbol->name));

	TRY_ALLOC(mangled && vec_push(&annotation->candidates,
				      (struct candidate){ function, mangled, symbol->start, 0 }));
	if (*id != MAX(annotation->pick, 1))
		return NULL;
	return function_code_read(&annotation->code, profile->request->symbolizer, part, frame);
}

static struct error *observe(void *opaque, const struct profile *profile, const struct part *part,
			     const struct sample *sample, uint32_t context, uint32_t node)
{
	struct annotation *annotation = opaque;
	const struct frame_def *frame = &part->frames.data[part->stacks.data[sample->stack].frame];
	const struct symbol_def *symbol = frame->symbol ? &part->symbols.data[frame->symbol] : NULL;
	const uint32_t function = BY_ID(profile->nodes, node)->function;
	uint32_t id;

	if (symbol && !map_get(&annotation->verdicts, function))
		TRY(judge_function(annotation, profile, part, symbol, function));
	if (!symbol || map_get(&annotation->verdicts, function) != WANTED)
		return NULL;
	TRY(find_candidate(annotation, profile, part, frame, function, &id));
	BY_ID(annotation->candidates, id)->samples++;
	if (id != MAX(annotation->pick, 1))
		return NULL;

	const struct hit hit = { .table = profile_context(profile, context)->table,
				 .offset =
					 (uint32_t)MIN(frame->offset - symbol->start, UINT32_MAX) };
	const uint64_t key = pair_key(hit.table, hit.offset);

	if (!map_get(&annotation->hit_ids, key))
		TRY_ALLOC(vec_push(&annotation->hits, hit) &&
			  map_put(&annotation->hit_ids, key, annotation->hits.len));
	tally_add(&BY_ID(annotation->hits, map_get(&annotation->hit_ids, key))->tally,
		  (struct tally){ 1, sample->weight });
	return NULL;
}

/* The heaviest functions whose names have the text in them. */
static size_t list_functions(const struct profile *profile, const char *text, struct buffer *list)
{
	CLEANUP(map_deinit) struct map listed = { 0 };

	vec_each(id, &profile->table_order) {
		vec_each(row, &BY_ID(profile->tables, *id)->rows) {
			const char *name = row->cells[0].text;

			if (!name || !strcasestr(name, text) || listed.len == CANDIDATES_SHOWN ||
			    map_get(&listed, (uintptr_t)name) ||
			    !map_put(&listed, (uintptr_t)name, true))
				continue;
			buffer_printf(list, "%s%.200s", listed.len > 1 ? ", " : "", name);
		}
	}
	return listed.len;
}

static struct error *unknown_symbol(const struct annotation *annotation)
{
	AUTO_BUFFER struct buffer list = { 0 };
	const bool is_similar = list_functions(annotation->profile, annotation->symbol, &list);

	if (!is_similar && !list_functions(annotation->profile, "", &list))
		return error_new("no samples are in a function called '%s', or in any that has a "
				 "name; see xprof report",
				 annotation->symbol);
	return error_new("no samples are in a function called '%s'; %s %s", annotation->symbol,
			 is_similar ? "similar ones are" : "the heaviest are",
			 buffer_string(&list));
}

static struct error *ambiguous_symbol(const struct annotation *annotation)
{
	const struct profile *profile = annotation->profile;
	const size_t count = annotation->candidates.len;
	AUTO_BUFFER struct buffer list = { 0 };

	for (size_t i = 0; i < MIN(count, CANDIDATES_SHOWN); i++) {
		const struct candidate *one = &annotation->candidates.data[i];
		const struct profile_image *image =
			profile_image(profile, profile_function(profile, one->function)->image);

		buffer_printf(&list, "%s(%zu) %.200s at %#" PRIx64 " in %s of domain %u, %s",
			      i ? "; " : "", i + 1, one->mangled, one->start,
			      *image->path ? image->path : image->name,
			      profile_domain(profile, image->domain)->domid,
			      format_plural(one->samples, "sample").text);
	}
	return error_new(
		"%s with samples %s called '%s'; choose with --pick, --image or --domain: %s%s",
		format_plural(count, "function").text, count == 1 ? "is" : "are",
		annotation->symbol, buffer_string(&list), count > CANDIDATES_SHOWN ? "; ..." : "");
}

static int compare_hits(const void *a, const void *b)
{
	return COMPARE(((const struct hit *)a)->offset, ((const struct hit *)b)->offset);
}

/* Keeps the hits of the first table that has any, in order of address. */
static struct error *choose_table(struct annotation *annotation)
{
	struct profile *profile = annotation->profile;
	uint32_t chosen = 0;
	size_t kept = 0;

	vec_each(id, &profile->table_order)
		vec_each(hit, &annotation->hits)
			if (!chosen && hit->table == *id)
				chosen = *id;
	if (!chosen)
		return unknown_symbol(annotation);
	annotation->table = BY_ID(profile->tables, chosen);
	vec_each(hit, &annotation->hits)
		if (hit->table == chosen)
			annotation->hits.data[kept++] = *hit;
	if (kept < annotation->hits.len)
		TRY(warn(profile, URGENT, NULL,
			 "only %s is shown, but other events have samples here too; choose with "
			 "--event",
			 annotation->table->event));
	annotation->hits.len = kept;
	vec_sort(&annotation->hits, compare_hits);
	return NULL;
}

static struct error *build_steps(struct annotation *annotation)
{
	CLEANUP(u32_vec_deinit) u32_vec offsets = { 0 };
	const struct hit *hits = annotation->hits.data;
	uint64_t inside = 0;

	vec_each(hit, &annotation->hits)
		TRY_ALLOC(vec_push(&offsets, hit->offset));
	TRY(list_steps(&annotation->code, &offsets, &annotation->steps));
	vec_each(step, &annotation->steps)
		for (size_t i = step->first; i < step->first + step->count; i++)
			inside += hits[i].offset != step->offset ? hits[i].tally.samples : 0;
	if (!inside)
		return NULL;
	return warn(annotation->profile, URGENT, NULL,
		    "%s fell in the middle of an instruction, and count for it: the code that ran "
		    "there was patched in memory",
		    format_plural(inside, "sample").text);
}

static int compare_lines(const void *left, const void *right)
{
	const struct hot_line *a = left, *b = right;

	return COMPARE(b->tally.weight, a->tally.weight)
		       ?: COMPARE(pair_key(a->place.file, a->place.line),
				  pair_key(b->place.file, b->place.line));
}

static struct error *sum_lines(struct annotation *annotation)
{
	CLEANUP(map_deinit) struct map ids = { 0 };

	vec_each(hit, &annotation->hits) {
		const struct code_place place = code_place_at(&annotation->code, hit->offset);
		const uint64_t key = pair_key(place.file, place.line);

		if (!map_get(&ids, key))
			TRY_ALLOC(
				vec_push(&annotation->lines, (struct hot_line){ .place = place }) &&
				map_put(&ids, key, annotation->lines.len));
		tally_add(&BY_ID(annotation->lines, map_get(&ids, key))->tally, hit->tally);
		tally_add(&annotation->total, hit->tally);
	}
	vec_sort(&annotation->lines, compare_lines);
	return NULL;
}

/* Samples that lack a name are in other functions, and their warnings would bury this one's. */
static void drop_unrelated_warnings(warning_vec *warnings)
{
	size_t kept = 0;

	vec_each(warning, warnings)
		if (warning->topic != TOPIC_UNNAMED)
			warnings->data[kept++] = *warning;
	warnings->len = kept;
}

static struct error *warn_of_missing_code(struct annotation *annotation)
{
	const struct function_code *code = &annotation->code;
	struct profile *profile = annotation->profile;
	const struct profile_image *image = profile_image(profile, annotation->function->image);

	if (code->no_code)
		TRY(warn(profile, URGENT, NULL, "no disassembly of %s: %s", image->name,
			 code->no_code->message));
	else if (image->layer != LAYER_USER)
		TRY(warn(profile, URGENT, NULL,
			 "this is the code as it was built; kernels, modules and Xen patch some "
			 "instructions as they load"));
	if (code->no_lines)
		TRY(warn(profile, URGENT, NULL, "no lines for %s: %s", image->name,
			 code->no_lines->message));
	vec_each(file, &code->files)
		if (file->warning)
			TRY(warn(profile, URGENT, NULL, "%s", file->warning->message));
	return NULL;
}

struct error *annotation_load(struct report_request *request, const char *symbol, uint64_t pick,
			      struct annotation **out)
{
	static const struct report_format rows = { .name = "annotate" };
	CLEANUP(annotation_destroyp) struct annotation *annotation = calloc(1, sizeof(*annotation));

	TRY_ALLOC(annotation);
	annotation->symbol = symbol;
	annotation->pick = pick;
	request->format = &rows;
	request->sort = (struct sort_order){ { SORT_SYMBOL }, 1 };
	request->observe = observe;
	request->observer = annotation;
	TRY(profile_load(request, &annotation->profile));

	const size_t count = annotation->candidates.len;

	if (!count)
		return unknown_symbol(annotation);
	if (pick ? pick > count : count > 1)
		return ambiguous_symbol(annotation);
	annotation->function = profile_function(
		annotation->profile, BY_ID(annotation->candidates, MAX(pick, 1))->function);
	TRY(choose_table(annotation));
	TRY(build_steps(annotation));
	TRY(sum_lines(annotation));
	drop_unrelated_warnings(&annotation->profile->warnings);
	TRY(warn_of_missing_code(annotation));
	*out = TAKE(annotation);
	return NULL;
}
