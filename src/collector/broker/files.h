/* Files that tasks have mapped. Their paths come from other users, and the broker may be root. */
#pragma once

#include <xprof/base/buffer.h>
#include <xprof/stream/request.h>

/* Follows the request's route to a regular file. The caller must check what it is. */
MUST_CHECK struct error *open_mapped(const struct request *request, int *fd);

MUST_CHECK struct error *open_mapped_elf(const struct request *request, int *fd);
MUST_CHECK struct error *copy_vdso(const struct request *request, int *fd);
MUST_CHECK struct error *copy_code(const struct request *request, int *fd);

/* Whether the file's own name, not that of a link to it, matches a pattern of fnmatch. */
bool is_called(int fd, const char *pattern);

/* A descriptor from which the bytes can be read. */
MUST_CHECK struct error *offer_bytes(const struct buffer *bytes, int *fd);
