/* The MD5 that DWARF 5 may give for a source file, which libdw does not pass on. */
#pragma once

#include <xprof/base/cursor.h>

#define DIGEST_BYTES 16

/* table starts at a unit's header in .debug_line. False if that file has no digest. */
bool line_table_digest(struct cursor table, uint64_t file, uint8_t digest[DIGEST_BYTES]);
