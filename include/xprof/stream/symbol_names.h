/* A symbol's name is a list where a compiler or a linker folded several functions into one. */
#pragma once

#include <string.h>

#include <xprof/base/base.h>

#define NAME_SEPARATOR " | "

/* Sets the length of the first name. Returns the rest of the list, or NULL after the last. */
static inline const char *name_split(const char *names, size_t *length)
{
	const char *separator = strstr(names, NAME_SEPARATOR);

	*length = separator ? (size_t)(separator - names) : strlen(names);
	return separator ? separator + strlen(NAME_SEPARATOR) : NULL;
}

static inline bool name_is_list(const char *names)
{
	return strstr(names, NAME_SEPARATOR);
}
