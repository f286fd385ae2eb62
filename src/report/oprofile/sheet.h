/*
 * gather.c reduces the samples to hits, programs.c finds whose they are, and sheet.c sums them into
 * a tree of items, each a line of some report. Ids count from 1. Strings are the sheet's own, so
 * equal strings are equal pointers.
 */
#pragma once

#include <xprof/report/diff.h>
#include <xprof/report/oprofile.h>

#include "profile.h"

#define NO_SYMBOLS "(no symbols)"

/* An image or an application. Interned. */
struct binary {
	const char *name;
	const char *path; /* "" if there is none */
};

struct place {
	const char *file; /* NULL if unknown */
	uint32_t line;
};

/* A function, or all of an image that has no name. */
struct symbol {
	uint32_t image;
	uint32_t layer;
	const char *mangled, *demangled; /* NULL if it has no name */
	const char *label;		 /* tells it from others of its name */
	const char *build;
	uint64_t namesake_address; /* as symbol_address gives it */
	uint64_t address;	   /* without a name, that of the image's offset 0 */
	struct place place;
};

/* One of the profile's contexts. */
struct task {
	struct context context;
	uint32_t run;
	const struct domain *domain;
	uint32_t program; /* a binary, or 0 */
};

/* What is the same for all samples of a recording. */
struct run {
	struct op_setup setup;
	string_vec images;
	const char *cpu_model;
};

struct hit {
	uint32_t task, symbol;
	uint64_t offset; /* in the symbol; only where addresses are wanted */
	struct place place;
	size_t first_caller, callers; /* in the side's, innermost first */
	struct tally tally;
	uint64_t period; /* that all its samples have; or 0 */
};

/* The samples of one selection. */
struct side_hits {
	struct sheet *sheet;
	struct op_selection *selection;
	struct profile *profile;
	VEC(struct task) tasks; /* by the id of the context */
	VEC(struct run) runs;	/* by the id of the recording */
	struct intern hit_keys;
	VEC(struct hit) hits;
	u32_vec callers; /* symbols */
};

/* Interned. */
struct column_key {
	const char *event;
	uint32_t cpu, tgid, tid; /* NO_NUMBER where they are merged */
	uint32_t unused;
};

struct column {
	struct column_key key;
	uint32_t id;
	uint32_t rank; /* of its event */
	bool is_timer;
	uint64_t period; /* that all its samples have; or 0 */
};

enum axis {
	AXIS_EVENT = 1 << 0,
	AXIS_CPU = 1 << 1,
	AXIS_TGID = 1 << 2,
	AXIS_TID = 1 << 3,
};

enum item_kind {
	ITEM_ROOT,
	ITEM_APP,     /* under the root */
	ITEM_IMAGE,   /* under an application */
	ITEM_SYMBOL,  /* under the root */
	ITEM_ADDRESS, /* under a symbol */
	ITEM_CALLERS, /* under a symbol, as is the next; neither is among its children */
	ITEM_CALLEES,
	ITEM_CALL, /* under one of those two, as is the next */
	ITEM_SELF,
	ITEM_FILE, /* under the root */
	ITEM_LINE, /* under a file */
};

/* Interned. */
struct item_key {
	uint32_t kind, parent;
	uint32_t app, symbol;
	uint64_t number; /* an image, an offset, a file's name or a line */
};

struct item {
	struct item_key key;
	struct place place;
	u32_vec children;	       /* in the order in which they are shown */
	uint64_t first_weight, weight; /* in the first column, and in all */
	uint32_t last_hit;
};

#define ROOT_ITEM 1

struct sheet {
	const struct op_options *options;
	struct side_hits sides[SIDE_COUNT];
	size_t side_count;

	struct intern strings, binaries, symbol_keys, column_keys, item_keys;
	VEC(struct symbol) symbols;
	VEC(struct column) columns; /* by id while summing, and then in order */
	unsigned int axes;	    /* what they differ in */
	VEC(struct item) items;
	struct map cell_ids; /* by item, and column and side */
	VEC(struct tally) cells;

	const struct run *run; /* the latest with samples */
	bool has_guests;
	warning_vec warnings;
};

/* Replaces *string with the sheet's own copy. */
MUST_CHECK struct error *sheet_keep(struct sheet *sheet, const char **string);
MUST_CHECK struct error *sheet_add_binary(struct sheet *sheet, const char *name, const char *path,
					  uint32_t *id);
MUST_CHECK PRINTF(2) struct error *sheet_warn(struct sheet *sheet, const char *format, ...);

/* Fills all of the side but its first two fields. */
MUST_CHECK struct error *gather_hits(struct side_hits *side);

/* The symbol of a frame, which is added if it is new. */
MUST_CHECK struct error *find_symbol(struct side_hits *side, const struct part *part,
				     const struct frame_def *frame, uint32_t *id);

/* Sets the tasks' programs. */
MUST_CHECK struct error *find_programs(struct side_hits *side);

/* The binary that a task's samples in a symbol are charged to under these separations. */
MUST_CHECK struct error *find_application(struct sheet *sheet, const struct task *task,
					  uint32_t symbol, unsigned int separate, uint32_t *app);

/* Whether the selection and the recording's own list of images take such a sample. */
bool is_chosen(const struct side_hits *side, const struct task *task, uint32_t app, uint32_t image);

bool symbol_is_wanted(const struct op_options *options, const struct symbol *symbol);

/* Why a side has no samples to show. */
RETURNS_ERROR struct error *explain_emptiness(const struct side_hits *side);

/* Adds the warnings. Refuses a difference of unlike events. */
MUST_CHECK struct error *sheet_check(struct sheet *sheet);

/* Sorts the columns and each item's children. */
void sheet_sort(struct sheet *sheet);

static inline const struct binary *sheet_binary(const struct sheet *sheet, uint32_t id)
{
	return intern_get(&sheet->binaries, id);
}

static inline const struct item *sheet_item(const struct sheet *sheet, uint32_t id)
{
	return BY_ID(sheet->items, id);
}

static inline const struct symbol *item_symbol(const struct sheet *sheet, uint32_t item)
{
	return BY_ID(sheet->symbols, sheet_item(sheet, item)->key.symbol);
}

/* 0 if there is none. */
static inline uint32_t find_item(const struct sheet *sheet, struct item_key key)
{
	return intern_find(&sheet->item_keys, &key, sizeof(key));
}

/* A symbol's callers or callees. */
static inline uint32_t find_group(const struct sheet *sheet, uint32_t item, enum item_kind kind)
{
	return find_item(sheet, (struct item_key){ .kind = kind, .parent = item });
}

static inline uint64_t cell_key(uint32_t item, const struct column *column, size_t side)
{
	return pair_key(item, column->id * SIDE_COUNT + (uint32_t)side);
}

static inline struct tally side_tally(const struct sheet *sheet, uint32_t item,
				      const struct column *column, size_t side)
{
	uint64_t id = map_get(&sheet->cell_ids, cell_key(item, column, side));

	return id ? *BY_ID(sheet->cells, id) : (struct tally){ 0 };
}

/* Of a difference, the later side's. Item 0 has none. */
static inline struct tally item_tally(const struct sheet *sheet, uint32_t item,
				      const struct column *column)
{
	return side_tally(sheet, item, column, sheet->side_count - 1);
}

static inline double item_percent(const struct sheet *sheet, uint32_t item, uint32_t whole,
				  const struct column *column)
{
	return percent_of(item_tally(sheet, item, column).weight,
			  item_tally(sheet, whole, column).weight);
}

/* How much an item's share has changed, as a percentage of what it was; infinite if new or gone. */
double item_change(const struct sheet *sheet, uint32_t item, const struct column *column);

/* Whether its share of the whole, or its change, reaches the threshold in some column. */
bool item_is_shown(const struct sheet *sheet, uint32_t item, uint32_t whole);

const char *binary_label(const struct sheet *sheet, uint32_t binary);
const char *symbol_label(const struct sheet *sheet, const struct symbol *symbol);
uint64_t item_address(const struct sheet *sheet, uint32_t item);
