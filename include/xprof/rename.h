/* Better names for a recording, from images that are supplied after it was made. */
#pragma once

#include <xprof/image_options.h>
#include <xprof/reader.h>

struct renamer;

/* Opens the files. The options must outlive the renamer. */
MUST_CHECK struct error *renamer_create(const struct image_options *options, struct renamer **out);
void renamer_destroy(struct renamer *renamer);
DEFINE_CLEANUP(renamer)

/*
 * Names the part's frames anew from the files that belong to it. It may add images, symbols and
 * notes, whose strings last until the next call. A file of another build is an error.
 */
MUST_CHECK struct error *renamer_apply(struct renamer *renamer, struct part *part);

/* Call after the last part: a file that nothing in the recordings was for is an error. */
MUST_CHECK struct error *renamer_finish(const struct renamer *renamer);
