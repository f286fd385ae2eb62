/* Whole reads and writes. Errors carry the system's text; the caller adds the file's name. */
#pragma once

#include <xprof/base/buffer.h>
#include <xprof/base/error.h>

MUST_CHECK struct error *write_all(int fd, const void *bytes, size_t size);

/* Reads until size bytes or the end of the file; *got says how many. */
MUST_CHECK struct error *read_at(int fd, uint64_t offset, void *bytes, size_t size, size_t *got);

/* Writes all of from, whatever its offset. */
MUST_CHECK struct error *copy_contents(int from, int to);

/* Appends the rest of a file, which may not know its size. More than limit bytes is an error. */
MUST_CHECK struct error *read_to_end(int fd, size_t limit, struct buffer *out);
MUST_CHECK struct error *read_path(const char *path, size_t limit, struct buffer *out);

/* The first line of a small file such as a sysctl. False, with "" in line, if it is unreadable. */
bool read_line(const char *path, char *line, size_t size);
int64_t read_number(const char *path, int64_t fallback);

/* Opens for reading. Never opens a device or waits for a FIFO, whatever the path leads to. */
MUST_CHECK struct error *open_regular(const char *path, int *fd);

/* As flock, but waits only a moment. False if another process has the lock. */
bool lock_file(int fd, int how);

/* Whether the name, which is not followed if a link, is that of the open file. */
bool file_is_named(int fd, int folder, const char *name);

/* These three fail if the name is taken. The first two return as system calls do. */
int link_fd(int fd, int folder, const char *name);
int rename_if_free(const char *from, const char *to);
MUST_CHECK struct error *link_or_copy(int fd, int folder, const char *name);

/* Makes a folder and those above it. */
MUST_CHECK struct error *make_folders(const char *path);

/* One message on a Unix socket, which carries fd unless that is negative. */
bool send_with_fd(int socket, const void *bytes, size_t size, int fd);

/* Closes every descriptor above 2 that is not listed. */
void close_other_fds(const int *keep, size_t count);
