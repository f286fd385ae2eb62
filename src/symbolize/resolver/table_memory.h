/* Zeroed memory for a large table, of which a short recording touches little. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <sys/mman.h>

#define HUGE_PAGE_BYTES (2U << 20)

/* Linux aligns a mapping for huge pages only if it is a whole number of them. */
static inline size_t table_memory_size(size_t size)
{
	return (size + HUGE_PAGE_BYTES - 1) / HUGE_PAGE_BYTES * HUGE_PAGE_BYTES;
}

/*
 * NULL on failure. Huge pages save page faults, but may make the kernel compact memory, which a
 * host that is being recorded must be spared.
 */
static inline void *table_memory_map(size_t size, bool wants_huge_pages)
{
	void *table = mmap(NULL, table_memory_size(size), PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (table == MAP_FAILED)
		return NULL;
	madvise(table, table_memory_size(size), wants_huge_pages ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
	return table;
}

static inline void table_memory_unmap(void *table, size_t size)
{
	if (table)
		munmap(table, table_memory_size(size));
}
