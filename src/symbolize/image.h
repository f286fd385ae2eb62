/* Something that code runs from, as the resolver knows it. */
#pragma once

#include <xprof/base/arena.h>
#include <xprof/stream/writer.h>

#include "unwind/walker.h"

/*
 * The base of an image that is PLACED_IN_FILE and has a machine is its code's link-time address
 * minus its offset, which a debug file does not tell. It is this where no one number will do.
 */
#define NO_CODE_BIAS UINT64_MAX

/* Of a function without an unwind table, once its code has been read. */
enum prologue {
	PROLOGUE_MAY_KEEP = 1, /* a frame pointer */
	PROLOGUE_LACKS,
};

/* An id in the recording, which holds only for the part that it was given in. */
struct recorded_id {
	uint32_t part, id;
};

typedef VEC(struct evidence_def) evidence_vec;

/*
 * Settle def before the first frame: that is when it is written. Its base and its evidence have
 * run-time addresses here, and the recording gets only offsets.
 */
struct image {
	struct image_def def;
	struct arena strings;
	const struct symtab *symbols; /* NULL: none */
	const struct elf_file *file;  /* whose segments turn offsets into the symbols' addresses; */
	uint64_t bias;		      /* without one, this is added */
	struct cfi *cfi;	      /* NULL: none */
	struct symbol_def located;    /* without symbols: the function of the last location given */
	const struct cfi_rule *located_rule; /* the same for its rule; or NULL */
	struct map prologues;		     /* by a function's start: an enum prologue */
	evidence_vec evidence;
	size_t evidence_written;
	struct recorded_id recorded;
};

struct location {
	struct image *image;
	uint64_t offset;
};

/* The name must outlive the image. Its offsets are the addresses as sampled. */
void image_init(struct image *image, enum layer layer, uint32_t domain, const char *name,
		enum reason_code why_unnamed);
void image_deinit(struct image *image);

/* A string that lasts as long as the image. If memory ran out, it says that instead. */
PRINTF(2) const char *image_text(struct image *image, const char *format, ...);

void image_describe_file(struct image *image, const struct elf_file *file);

static inline struct location image_locate(struct image *image, uint64_t address)
{
	return (struct location){ image, address - image->def.base };
}

/*
 * The symbol's start is an offset in the image. In a guest's program, its name lasts only until the
 * next call, and is "" if no more than its bounds are known.
 */
bool image_find_symbol(struct location location, struct symbol_def *symbol);

/* Of the function there, by its symbol or else by its call frame information. */
struct extent image_find_extent(struct location location);

/*
 * By the image's call frame information, or else by the frame pointer. A signal handler returns to
 * the first instruction of a trampoline, and not to after a call, and so does a coroutine: for that
 * frame, both arguments are corrected.
 */
struct frame_rule image_frame_rule(struct location *location, bool *is_return);

/* The id of the frame, defining it, its image and its symbol if the recording lacks them. */
uint32_t image_record_frame(struct writer *writer, struct location location, bool is_return);
