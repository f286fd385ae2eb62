/* The machine code and source of recorded functions, from files of the very build that ran. */
#pragma once

#include <xprof/arch/arch.h>
#include <xprof/base/intern.h>
#include <xprof/base/parse.h>
#include <xprof/stream/archive_file.h>
#include <xprof/symbolize/symbolizer.h>

struct source_file {
	const char *path;
	struct buffer text;  /* empty if it cannot be shown */
	u32_vec line_starts; /* line - 1 is the index */
	/* Why it is not shown, or may not be the one that was built; or NULL. */
	struct error *warning;
};

struct code_place {
	uint32_t file; /* an index into files */
	uint32_t line; /* 0: unknown */
};

struct instruction {
	uint32_t offset, size; /* in the function */
	const char *text;
};

/* All zeroes is an empty one. */
struct function_code {
	uint64_t address; /* of its start, as in the file; without one, its offset in the image */
	const struct arch *arch; /* of its file, if there are bytes */
	struct buffer bytes;
	VEC(struct code_place) places; /* one for each byte */
	VEC(struct source_file) files;
	VEC(struct instruction) instructions;
	struct error *no_code, *no_lines; /* why, with the remedy; or NULL */
	struct code_names *names;
	struct arena strings;
};

/*
 * For a named frame of the part that was last applied. Finding no file is no error. The symbolizer
 * must outlive the code. Call deinit either way.
 */
MUST_CHECK struct error *function_code_read(struct function_code *code,
					    struct symbolizer *symbolizer, const struct part *part,
					    const struct frame_def *frame);
void function_code_deinit(struct function_code *code);

/*
 * Fills instructions, or else sets no_code. starts has sorted offsets at which decoding may resume
 * after an instruction that the disassembler does not know.
 */
MUST_CHECK struct error *function_code_disassemble(struct function_code *code,
						   const u32_vec *starts);

/*
 * Empties the text unless it is the file that was built. The path must be the one that
 * symbolizer_find_source has just given for the frame.
 */
void source_file_check(struct source_file *file, struct symbolizer *symbolizer,
		       const struct part *part, const struct frame_def *frame);
void source_file_deinit(struct source_file *file);

/* Appends a line without its end. False if the file is not shown, or is shorter. */
bool source_file_line(const struct source_file *file, uint32_t line, struct buffer *out);

/* Puts the files of sampled images in an archive. All zeroes but for the first three is new. */
struct packer {
	struct symbolizer *symbolizer;
	struct archive_writer *writer;
	bool with_source;

	struct intern seen;
	string_vec omitted; /* what could not be put in, a line each */
	uint64_t images, source_files;
};

/* For a frame of the part that was last applied. Its source is taken only if is_innermost. */
MUST_CHECK struct error *packer_add_frame(struct packer *packer, const struct part *part,
					  const struct frame_def *frame, bool is_innermost);
void packer_deinit(struct packer *packer);
