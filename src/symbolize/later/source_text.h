/* Reads a source file that debug information names, and judges whether it is the one built. */
#pragma once

#include <xprof/code.h>

#include "image_files.h"

/* Fills the file from its path. digest is its MD5 at the time of the build, or NULL. */
void source_text_read(struct finder *finder, const struct part *part, const struct image_def *image,
		      const struct found_file *debug, const uint8_t *digest,
		      struct source_file *file, uint64_t *modified);
void source_file_deinit(struct source_file *file);
