/* A program may move its code into huge pages, and leave it at the same addresses. */
#pragma once

#include "tasks.h"

/*
 * Whether the memory at the address holds what a file's mapping would, if that reached there.
 * Then *text is as much of the memory as the file has code for.
 */
bool remapped_text_find(const struct file_set *set, const struct mapping *of_file,
			const struct mapping *memory, uint64_t address, struct mapping *text);
