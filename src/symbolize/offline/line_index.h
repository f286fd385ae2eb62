/*
 * From an address to its line and inlined calls. libdw finds a unit only by .debug_aranges, which
 * clang omits, and a scope only by walking the unit, so both have sorted indexes here. A unit is
 * read when an address first falls in it.
 */
#pragma once

#include <xprof/symbolize/lines.h>

#include "elf/elf_file.h"
#include "line_digest.h"
#include "source_fit.h"

struct line_index;

/*
 * The files must stay as they are for as long as the index. alt, dwz's shared file, and package, of
 * split DWARF, may be closed ones. .dwo files are opened where debug says, if may_open_more.
 */
MUST_CHECK struct error *line_index_create(const struct elf_file *debug, const struct elf_file *alt,
					   const struct elf_file *package, bool may_open_more,
					   struct line_index **out);
void line_index_destroy(struct line_index *index);
DEFINE_CLEANUP(line_index)

/* The address is as symbols_build's are. The chain lasts until the next call; its strings stay. */
MUST_CHECK struct error *line_index_find(struct line_index *index, uint64_t address,
					 struct source_chain *out);

/* The digest of a file that line_index_find gave for that address, if the compiler left one. */
bool line_index_digest(struct line_index *index, const struct elf_file *debug, uint64_t address,
		       const char *path, uint8_t digest[DIGEST_BYTES]);

/* What the unit with that address says of the same file: where it has code, and functions. */
MUST_CHECK struct error *line_index_marks(struct line_index *index, uint64_t address,
					  const char *path, source_mark_vec *marks);
