/* Better names for a recording, and source lines, from files that are found after it was made. */
#pragma once

#include <xprof/buffer.h>
#include <xprof/image_options.h>
#include <xprof/lines.h>
#include <xprof/reader.h>

struct renamer;

/* Is told how a download goes, and with a NULL name that it is over. total may be 0: unknown. */
typedef void download_progress(const char *name, uint64_t bytes, uint64_t total);

/* Opens the files that the options name. They must outlive the renamer. progress may be NULL. */
MUST_CHECK struct error *renamer_create(const struct image_options *options,
					download_progress *progress, struct renamer **out);
void renamer_destroy(struct renamer *renamer);
DEFINE_CLEANUP(renamer)

/*
 * Names the part's frames anew from the given files that belong to it: one of another build is an
 * error. Then searches for the images that still have unnamed frames, counting return addresses
 * only if with_callers. It may add images, symbols and notes, whose strings last until the next
 * call.
 */
MUST_CHECK struct error *renamer_apply(struct renamer *renamer, struct part *part,
				       bool with_callers);

/*
 * For a frame of the part that was last applied. Finds its image's debug information when first
 * asked, and looks each address up once. The chain lasts until the next call, and its strings as
 * long as the renamer.
 */
MUST_CHECK struct error *renamer_find_source(struct renamer *renamer, const struct part *part,
					     const struct frame_def *frame,
					     struct source_chain *out);

const struct image_options *renamer_options(const struct renamer *renamer);

/* What is known of the images of the part that was last applied. */
struct catalog *renamer_catalog(struct renamer *renamer);

/* Why debuginfod was given up on, with the remedy; or NULL. */
const char *renamer_trouble(const struct renamer *renamer);

/* Call after the last part: a file that nothing in the recordings was for is an error. */
MUST_CHECK struct error *renamer_finish(const struct renamer *renamer);

/*
 * If this machine has that build (in hex) at that path, from a Debian or RPM package, appends the
 * name of the package with its debug information. Reads the whole package database.
 */
bool find_debug_package(const char *path, const char *build_id, struct buffer *out);
