/* Better names for a recording, from images that are supplied after it was made. */
#pragma once

#include <xprof/arena.h>
#include <xprof/reader.h>

/* What the user gave with --vmlinux, --xen and --passive-images. */
struct guest_image_option {
	const char *domain; /* an id or name; NULL pairs the file by its position */
	const char *path;
};

struct image_options {
	const char *vmlinux;
	const char *xen;
	VEC(struct guest_image_option) guests;
	struct arena strings;
};

/* Adds the items of one --passive-images: FILE, or DOMAIN:FILE. */
MUST_CHECK struct error *image_options_add_guests(struct image_options *options, const char *list);
void image_options_deinit(struct image_options *options);

/* Images that are paired by position must be as many as the guests. */
MUST_CHECK struct error *image_options_check_count(const struct image_options *options,
						   size_t guests);

/* *found is the index of the image for the guest at this position, or SIZE_MAX. */
MUST_CHECK struct error *image_options_find_guest(const struct image_options *options,
						  size_t position, uint32_t domid, const char *name,
						  size_t *found);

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
