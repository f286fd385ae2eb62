/* Finds binaries and debug files where users and distributions put them, and verifies each. */
#pragma once

#include <xprof/base/image_options.h>
#include <xprof/stream/message.h>

#include "elf/elf_file.h"

/* For a caller that may not open files itself. */
struct opener {
	/* in_root: the path is one of the image's own file system. */
	struct error *(*open)(void *context, const char *path, bool in_root, int *fd);
	/* As list_tree. */
	void (*list)(void *context, const char *folder, struct buffer *paths);
	void *context;
};

/* All zeroes searches this machine's usual places. What it points to must outlive it. */
struct search {
	const struct image_options *options; /* for --image-path; may be NULL */
	const struct opener *opener;	     /* NULL: files are opened directly */
	const char *home;		     /* whose .debug is perf's cache; may be NULL */
	VEC(struct folder_listing *) listings;
};

void search_deinit(struct search *search);

/* Any of the strings may be NULL or "". */
struct wanted {
	uint32_t layer;
	struct build_id build_id;
	const char *name;    /* the image's */
	const char *path;    /* where it was when it ran */
	const char *release; /* of the kernel, for it and its modules; of Xen, for Xen */
	const char *root;    /* a container's or a guest's file system, which is searched first */
};

/* All zeroes is none. */
struct found_file {
	struct elf_file elf; /* in memory, with an fd of -1, if the file was compressed */
	char path[MESSAGE_PATH_BYTES];
};

void found_file_deinit(struct found_file *found);

/* A file that has the wanted build id and holds the code. Without a build id there is none. */
bool search_binary(struct search *search, const struct wanted *wanted, struct found_file *found);

/*
 * A file with DWARF, or failing that with a symbol table; it may be an unstripped binary. It has
 * the wanted build id, or the checksum in the debuglink of binary, which may be NULL.
 */
bool search_debug_file(struct search *search, const struct wanted *wanted,
		       const struct elf_file *binary, struct found_file *found);

/* The file of shared DWARF that dwz has linked debug, which lies at debug_path, to. */
bool search_alt_file(struct search *search, const struct wanted *wanted,
		     const struct elf_file *debug, const char *debug_path,
		     struct found_file *found);

/* A package of split DWARF, by its name alone: each of its units has an id to be checked by. */
bool search_package(struct search *search, const struct wanted *wanted, const char *debug_path,
		    struct found_file *found);
