/* Decompresses untrusted bytes: gzip, xz, lzma, zstd and LZ4 (framed, or as Linux's images have
 * it). */
#pragma once

#include <xprof/base/buffer.h>
#include <xprof/base/error.h>

/* Whether the bytes start as one of those formats does. */
bool is_packed(const void *bytes, size_t size);

/* Writes to one file the unpacked rest of another, which may be up to 2 GiB. */
MUST_CHECK struct error *unpack_file(int from, int to);

/* Appends the first stream's contents; what follows it is ignored. More than limit is an error. */
MUST_CHECK struct error *unpack(const void *bytes, size_t size, size_t limit, struct buffer *out);
