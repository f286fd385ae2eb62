/* Finds and opens the binary and the debug file of a recorded image, and never another build's. */
#pragma once

#include <xprof/stream/reader.h>

#include "archived.h"
#include "debuginfod.h"
#include "kernel/kernel_file.h"

/* All zeroes, but for search.options, is a new one. */
struct finder {
	struct search search;
	struct debuginfod debuginfod;
	struct archived archived; /* is tried first */
};

void finder_deinit(struct finder *finder);

/* What is worth a download, if this machine lacks it. */
enum need {
	NEED_SYMBOLS,
	NEED_LINES,
	NEED_CODE,
};

/* A file that was not found has no elf.elf. The two may be one file, opened twice. */
struct image_files {
	struct found_file binary;  /* holds the code */
	struct found_file debug;   /* has DWARF or a symbol table */
	struct found_file alt;	   /* dwz's shared file; not looked for under NEED_SYMBOLS */
	struct found_file package; /* of split DWARF; the same */
	uint64_t stext;		   /* of a kernel, or 0 */
};

/*
 * Finding nothing is no error, unless the image has no build id: then the error says why no file
 * can be trusted. given is a file that the caller vouches for, or NULL. Call deinit either way.
 */
MUST_CHECK struct error *image_files_open(struct image_files *files, struct finder *finder,
					  const struct part *part, uint32_t image,
					  const char *given, enum need need);

/* Closes them; image_files_address still works. */
void image_files_close(struct image_files *files);
void image_files_deinit(struct image_files *files);

/* From an offset of the image to the address that the files' symbols and lines have. */
bool image_files_address(const struct image_files *files, const struct image_def *image,
			 uint64_t offset, uint64_t *address);

/* Reads an open file as a kernel, which may have only its own kallsyms. Call deinit either way. */
bool found_kernel_open(const struct found_file *found, struct kernel_file *kernel);

bool has_dwarf(const struct elf_file *file);

/* The file that has the lines, in DWARF or in Go's table; or NULL. */
const struct found_file *image_files_with_lines(const struct image_files *files);

/* The folder that was given for the image's guest, or NULL. */
const char *finder_root(const struct finder *finder, const struct part *part,
			const struct image_def *image);
