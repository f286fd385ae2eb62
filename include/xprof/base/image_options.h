/* The files and folders that the user gave, to record or to report, to name code from. */
#pragma once

#include <xprof/base/arena.h>
#include <xprof/base/error.h>
#include <xprof/base/vec.h>

struct guest_image_option {
	const char *domain; /* an id or name; NULL pairs the file by its position */
	const char *path;
};

struct image_options {
	const char *vmlinux;
	const char *xen;
	VEC(struct guest_image_option) guests;
	VEC(struct guest_image_option) guest_roots; /* each names its domain */
	VEC(const char *) search_folders;	    /* of --image-path */
	struct arena strings;
};

/* Adds the items of one --passive-images: FILE, or DOMAIN:FILE. */
MUST_CHECK struct error *image_options_add_guests(struct image_options *options, const char *list);

/* Adds one --guest-root: DOMAIN:DIR. */
MUST_CHECK struct error *image_options_add_root(struct image_options *options, const char *text);

/* Adds the folders of one --image-path. */
MUST_CHECK struct error *image_options_add_folders(struct image_options *options, const char *list);

/* The folder given for that guest, or NULL. */
const char *image_options_find_root(const struct image_options *options, uint32_t domid,
				    const char *name, const char *uuid);

void image_options_deinit(struct image_options *options);

/* Images that are paired by position must be as many as the guests. */
MUST_CHECK struct error *image_options_check_count(const struct image_options *options,
						   size_t guests);

/* *found is the index of the image for the guest at this position, or SIZE_MAX. */
MUST_CHECK struct error *image_options_find_guest(const struct image_options *options,
						  size_t position, uint32_t domid, const char *name,
						  const char *uuid, size_t *found);
