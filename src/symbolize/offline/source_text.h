/* Reads a source file that debug information names, and judges whether it is the one built. */
#pragma once

#include <xprof/symbolize/code.h>

#include "image_files.h"
#include "source_fit.h"

/* What debug information says of the file that was built. */
struct source_evidence {
	const uint8_t *digest; /* its MD5; or NULL, and then there are marks */
	source_mark_vec marks;
};

/*
 * Fills the file from its path, unless it has text, which it loses if that is not what was built.
 * *modified is the last time that it may have been written.
 */
void source_text_read(struct finder *finder, const struct part *part, const struct image_def *image,
		      const struct found_file *debug, const struct source_evidence *evidence,
		      struct source_file *file, uint64_t *modified);
