/* Memory in which a child process leaves its outcome for its parent. */
#pragma once

#include <stddef.h>
#include <sys/mman.h>

/* Zeroed, and shared with the children that are forked later. NULL if memory ran out. */
static inline void *shared_memory_map(size_t size)
{
	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

	return memory == MAP_FAILED ? NULL : memory;
}
