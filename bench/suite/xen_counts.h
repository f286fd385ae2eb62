/* What xen_counter.c counts in the processes that it is loaded into, for dom0_meter.c to read. */
#pragma once

#include <fcntl.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum xen_count {
	COUNT_HYPERCALLS,
	COUNT_CONTEXTS,
	COUNT_PAUSES,
	COUNT_MAPPINGS,
	XEN_COUNTS,
};

static inline atomic_long *map_xen_counts(void)
{
	const size_t size = XEN_COUNTS * sizeof(atomic_long);
	const int fd = open("/tmp/xen-counts", O_RDWR | O_CREAT | O_CLOEXEC, 0600);
	void *counts = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

	if (counts == MAP_FAILED || ftruncate(fd, (off_t)size) < 0)
		abort();
	close(fd);
	return counts;
}
