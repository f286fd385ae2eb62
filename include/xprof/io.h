/* Whole reads and writes. Errors carry the system's text; the caller adds the file's name. */
#pragma once

#include <xprof/buffer.h>
#include <xprof/error.h>

MUST_CHECK struct error *write_all(int fd, const void *bytes, size_t size);

/* Reads until size bytes or the end of the file; *got says how many. */
MUST_CHECK struct error *read_at(int fd, uint64_t offset, void *bytes, size_t size, size_t *got);

/* Appends the rest of a file, which may not know its size. More than limit bytes is an error. */
MUST_CHECK struct error *read_to_end(int fd, size_t limit, struct buffer *out);
MUST_CHECK struct error *read_path(const char *path, size_t limit, struct buffer *out);

/* The first line of a small file such as a sysctl. False, with "" in line, if it is unreadable. */
bool read_line(const char *path, char *line, size_t size);
int64_t read_number(const char *path, int64_t fallback);

/* Opens for reading. Never opens a device or waits for a FIFO, whatever the path leads to. */
MUST_CHECK struct error *open_regular(const char *path, int *fd);

/* Closes every descriptor above 2 that is not listed. */
void close_other_fds(const int *keep, size_t count);
