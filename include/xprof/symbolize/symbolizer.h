/* Offline symbolization: names and source lines from files that are found after recording. */
#pragma once

#include <xprof/base/buffer.h>
#include <xprof/base/image_options.h>
#include <xprof/stream/reader.h>
#include <xprof/symbolize/lines.h>

struct symbolizer;

/* Is told how a download goes, and with a NULL name that it is over. total may be 0: unknown. */
typedef void download_progress(const char *name, uint64_t bytes, uint64_t total);

/* Opens the files that the options name. They must outlive the symbolizer. progress may be NULL. */
MUST_CHECK struct error *symbolizer_create(const struct image_options *options,
					   download_progress *progress, struct symbolizer **out);
void symbolizer_destroy(struct symbolizer *symbolizer);
DEFINE_CLEANUP(symbolizer)

/*
 * Names the part's frames anew from the given files that belong to it: one of another build is an
 * error. Then searches for the images that still have unnamed frames, counting return addresses
 * only if with_callers. It may add images, symbols and notes, with strings of the symbolizer's.
 */
MUST_CHECK struct error *symbolizer_apply(struct symbolizer *symbolizer, struct part *part,
					  bool with_callers);

/*
 * For a frame of the part that was last applied. Finds its image's debug information when first
 * asked, and looks each address up once. The chain lasts until the next call, and its strings as
 * long as the symbolizer.
 */
MUST_CHECK struct error *symbolizer_find_source(struct symbolizer *symbolizer,
						const struct part *part,
						const struct frame_def *frame,
						struct source_chain *out);

const struct image_options *symbolizer_options(const struct symbolizer *symbolizer);

/* What is known of the images of the part that was last applied. */
struct catalog *symbolizer_catalog(struct symbolizer *symbolizer);

/* Why debuginfod was given up on, with the remedy; or NULL. */
const char *symbolizer_debuginfod_error(const struct symbolizer *symbolizer);

/* Call after the last part: a file that nothing in the recordings was for is an error. */
MUST_CHECK struct error *symbolizer_finish(const struct symbolizer *symbolizer);

/*
 * If this machine has that build (in hex) at that path, from a Debian or RPM package, appends the
 * name of the package with its debug information. Reads the whole package database.
 */
bool find_debug_package(const char *path, const char *build_id, struct buffer *out);
