/* From an address to its line and inlined calls, by Go's table. */
#pragma once

#include <xprof/symbolize/lines.h>

#include "elf/elf_file.h"
#include "offline/source_fit.h"

struct go_lines;

/* *out stays NULL if the file has no such table. It must stay open, and must not move. */
MUST_CHECK struct error *go_lines_create(const struct elf_file *file, struct go_lines **out);
void go_lines_destroy(struct go_lines *lines);
DEFINE_CLEANUP(go_lines)

/* As line_index_find. */
MUST_CHECK struct error *go_lines_find(struct go_lines *lines, uint64_t address,
				       struct source_chain *out);

/* The lines of that file which have code in the function at that address. */
MUST_CHECK struct error *go_lines_marks(struct go_lines *lines, uint64_t address, const char *path,
					source_mark_vec *marks);
