/* The symbols and lines of recorded images. Each build is searched for and read once. */
#pragma once

#include <xprof/base/intern.h>
#include <xprof/base/map.h>
#include <xprof/symbolize/code.h>

#include "image_files.h"

/* All zeroes, but for the finder's options, is a new one. */
struct catalog {
	struct finder finder;
	struct intern keys;
	VEC(struct build *) builds;	/* key id - 1 is the index */
	VEC(struct image_state) images; /* by the id in the part at hand */
};

void catalog_deinit(struct catalog *catalog);

/* Forgets the ids of the part before. */
void catalog_begin_part(struct catalog *catalog);

/* The image was named from this file, at its offsets plus bias. The path must last. */
MUST_CHECK struct error *catalog_pin(struct catalog *catalog, uint32_t image, const char *path,
				     uint64_t bias);

/* Gives the frame the table's function at address. defined has the ids so far, by start. */
MUST_CHECK struct error *name_frame_from(const struct symtab *table, uint64_t address,
					 struct part *part, struct map *defined,
					 struct frame_def *frame);

/* Names the frames that have no name, where a file is found for their image. */
MUST_CHECK struct error *catalog_name_frames(struct catalog *catalog, struct part *part,
					     bool with_callers);

/* As symbolizer_find_source. */
MUST_CHECK struct error *catalog_find_source(struct catalog *catalog, const struct part *part,
					     const struct frame_def *frame,
					     struct source_chain *out);

/* Opens the image's files for its code. Call deinit either way. */
MUST_CHECK struct error *catalog_open_code(struct catalog *catalog, const struct part *part,
					   uint32_t image, struct image_files *files);

/* From an offset of the image to the address in those files, or else why there is none. */
MUST_CHECK struct error *catalog_code_address(struct catalog *catalog, const struct part *part,
					      uint32_t image, const struct image_files *files,
					      uint64_t offset, uint64_t *address);

/* Reads file->path, which catalog_find_source gave for the frame. *modified is its time. */
void catalog_read_source(struct catalog *catalog, const struct part *part,
			 const struct frame_def *frame, struct source_file *file,
			 uint64_t *modified);
