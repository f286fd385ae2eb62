/* Libraries that are loaded only when they are wanted, or that the static build has within it. */
#pragma once

/* A function of the library with that soname. NULL if either is missing. */
void *library_find(const char *soname, const char *function);

#define LIBRARY_FIND(soname, function) ((typeof(function) *)library_find(soname, #function))
