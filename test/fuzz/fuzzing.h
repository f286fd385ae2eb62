#pragma once

#include <stdio.h>
#include <sys/mman.h>

#include <xprof/base/io.h>

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

/* A file in memory with these contents, at its start. */
static inline int file_of(const void *bytes, size_t size)
{
	int fd = memfd_create("input", 0);

	if (fd < 0 || write_all(fd, bytes, size) || lseek(fd, 0, SEEK_SET) < 0)
		abort();
	return fd;
}

struct fd_path {
	char text[32];
};

static inline struct fd_path path_of(int fd)
{
	struct fd_path path;

	snprintf(path.text, sizeof(path.text), "/proc/self/fd/%d", fd);
	return path;
}
