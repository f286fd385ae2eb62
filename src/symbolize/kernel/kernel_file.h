/* A file given as the image of a kernel, a unikernel or Xen. */
#pragma once

#include <xprof/stream/kaslr.h>
#include <xprof/stream/request.h>

#include "elf/elf_file.h"

struct kernel_file {
	const char *path;
	struct elf_file elf;
	struct symtab symbols;
	segment_vec code;
	uint64_t stext; /* 0 if it has no such symbol */
	bool is_linux;
};

/* The path must outlive it. Errors name the file. Call deinit either way. */
MUST_CHECK struct error *kernel_file_open(struct kernel_file *file, const char *path);

/* The same, through the broker. */
MUST_CHECK struct error *kernel_file_request(struct kernel_file *file,
					     const struct broker_link *link, const char *path);

/* The same for one that is open, which is taken. */
MUST_CHECK struct error *kernel_file_adopt(struct kernel_file *file, const char *path,
					   struct elf_file *elf);
void kernel_file_deinit(struct kernel_file *file);

/* "vmlinux" for Linux, and otherwise the file's own name. */
const char *kernel_file_name(const struct kernel_file *file);

/* Whether size bytes from a link-time address are all code. */
bool kernel_file_has_code(const struct kernel_file *file, uint64_t address, uint64_t size);

/* what is, say, "the running kernel". */
MUST_CHECK struct error *kernel_file_check_build_id(const struct kernel_file *file,
						    const struct build_id *expected,
						    const char *what);
