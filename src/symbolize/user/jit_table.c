/* Indexes JIT functions by address, newest first. */
#include "jit_table.h"

#include <string.h>

#define BUCKET_BITS 12
#define MAX_LINKS (8U << 20)
#define MAX_NAME_BYTES (256U << 20)
#define MAX_FUNCTION_BYTES (UINT64_C(1) << 30)
#define MAX_STEPS 16384 /* back through the functions that one bucket has held */
#define BUCKET_BYTES (1U << BUCKET_BITS)
#define FEW_FUNCTIONS 4096

static struct jit_function *step(const struct jit_table *table, uint64_t *link)
{
	if (!*link)
		return NULL;

	const struct jit_link *at = &table->links.data[*link - 1];

	*link = at->older;
	return &table->functions.data[at->function];
}

static uint64_t last_bucket(const struct jit_function *function)
{
	return (function->start + function->size - 1) >> BUCKET_BITS;
}

static bool charge(struct jit_table *table, const struct jit_function *function)
{
	const size_t buckets = last_bucket(function) - (function->start >> BUCKET_BITS) + 1;
	const size_t bytes = sizeof(*function) + strlen(function->name) + function->frames_size +
			     buckets * (sizeof(struct jit_link) + sizeof(struct map_entry));

	for (const struct jit_room *room = table->room; room; room = room->outer)
		if (bytes > room->most - room->taken)
			return false;
	for (struct jit_room *room = table->room; room; room = room->outer)
		room->taken += bytes;
	table->charged += bytes;
	return true;
}

struct error *jit_table_add(struct jit_table *table, struct jit_function function)
{
	if (!function.size || function.size > MAX_FUNCTION_BYTES || !*function.name ||
	    function.start + function.size < function.start)
		return NULL;
	if (table->links.len > MAX_LINKS || table->names.total > MAX_NAME_BYTES ||
	    (table->room && !charge(table, &function)))
		return error_new("it lists too many functions");
	if (function.frames_size)
		TRY_ALLOC(function.frames =
				  arena_copy(&table->names, function.frames, function.frames_size));
	TRY_ALLOC(
		(function.name = arena_copy(&table->names, function.name, strlen(function.name))) &&
		vec_push(&table->functions, function));
	for (uint64_t bucket = function.start >> BUCKET_BITS; bucket <= last_bucket(&function);
	     bucket++) {
		struct jit_link link = { (uint32_t)table->functions.len - 1,
					 (uint32_t)map_get(&table->newest, bucket) };

		TRY_ALLOC(vec_push(&table->links, link) &&
			  map_put(&table->newest, bucket, table->links.len));
	}
	return NULL;
}

void jit_table_deinit(struct jit_table *table)
{
	vec_deinit(&table->functions);
	vec_deinit(&table->links);
	map_deinit(&table->newest);
	arena_deinit(&table->names);
	for (struct jit_room *room = table->room; room; room = room->outer)
		room->taken -= table->charged;
	table->charged = 0;
}

bool jit_table_wants_compaction(const struct jit_table *table)
{
	return table->functions.len >= 2 * table->compacted_len + FEW_FUNCTIONS;
}

/* Keeps those that have a byte in the bucket which no newer one had taken by the horizon. */
static void keep_visible(const struct jit_table *table, const struct map_entry *bucket,
			 uint64_t horizon, uint32_t *places)
{
	const uint64_t base = bucket->key << BUCKET_BITS;
	uint8_t is_taken[BUCKET_BYTES] = { 0 };
	uint64_t link = bucket->value;

	for (const struct jit_function *at; (at = step(table, &link));) {
		const size_t first = MAX(at->start, base) - base;
		const size_t size = MIN(at->start + at->size - base, BUCKET_BYTES) - first;

		if (!memchr(is_taken + first, false, size))
			continue;
		places[at - table->functions.data] = 1;
		if (at->known_by <= horizon)
			memset(is_taken + first, true, size);
	}
}

struct error *jit_table_compact(struct jit_table *table, uint64_t horizon, uint32_t *places)
{
	CLEANUP(jit_table_deinit)
	struct jit_table kept = { .room = table->room,
				  .horizon = table->horizon,
				  .last_generation = table->last_generation };

	map_each(bucket, &table->newest)
		keep_visible(table, bucket, horizon, places);
	for (size_t i = 0; i < table->functions.len; i++) {
		const struct jit_function *function = &table->functions.data[i];

		if (places[i]) {
			TRY(jit_table_add(&kept, *function));
			places[i] = (uint32_t)kept.functions.len;
		} else {
			kept.horizon = MAX(kept.horizon, horizon);
			kept.last_generation = MAX(kept.last_generation, function->generation);
		}
	}
	kept.compacted_len = kept.functions.len;

	const struct jit_table old = *table;

	*table = kept;
	kept = old;
	return NULL;
}

/*
 * The answer is the last one that was known by then, unless another may have come already. If none
 * was known, a line written afterwards will do, provided that no other line contradicts it.
 */
struct jit_function *jit_table_find(const struct jit_table *table, uint64_t address, uint64_t time,
				    bool *unsure)
{
	uint64_t link = map_get(&table->newest, address >> BUCKET_BITS);
	struct jit_function *at, *possible = NULL, *later = NULL;
	bool possible_differ = false, later_differ = false;

	for (int steps = 0; steps < MAX_STEPS && (at = step(table, &link)); steps++) {
		if (address - at->start >= at->size)
			continue;
		if (at->not_before <= time) {
			possible_differ |= possible && strcmp(possible->name, at->name) != 0;
			possible = at;
		}
		if (at->known_by <= time) {
			*unsure = possible_differ;
			return *unsure ? NULL : at;
		}
		if (at->known_by <= table->horizon) { /* what it replaced may have been dropped */
			*unsure = true;
			return NULL;
		}
		if (at->not_before != at->known_by) {
			later_differ |= later && strcmp(later->name, at->name) != 0;
			later = at;
		}
	}
	*unsure = later_differ || link;
	return *unsure ? NULL : later;
}

bool jit_table_has_rival(const struct jit_table *table, size_t first, const char *name,
			 uint64_t lowest, uint64_t highest, uint64_t time)
{
	for (uint64_t bucket = lowest >> BUCKET_BITS; bucket <= highest >> BUCKET_BITS; bucket++) {
		uint64_t link = map_get(&table->newest, bucket);

		for (const struct jit_function *at;
		     (at = step(table, &link)) && at >= table->functions.data + first;)
			if (at->start <= highest && lowest < at->start + at->size &&
			    at->not_before <= time && strcmp(at->name, name) != 0)
				return true;
	}
	return false;
}

uint32_t jit_table_generation(const struct jit_table *table, struct jit_function *function)
{
	uint32_t highest = table->last_generation;

	if (function->generation)
		return function->generation;
	for (uint64_t bucket = function->start >> BUCKET_BITS; bucket <= last_bucket(function);
	     bucket++) {
		uint64_t link = map_get(&table->newest, bucket);

		for (const struct jit_function *at; (at = step(table, &link));)
			if (at->start < function->start + function->size &&
			    function->start < at->start + at->size)
				highest = MAX(highest, at->generation);
	}
	return function->generation = highest + 1;
}
