/* Between paths.c and the functions that workloads.py generates. */
#pragma once

#include <stdint.h>

#define PATH_END UINT16_MAX

/* Calls the function that is next on the path, or does the work at its end. */
typedef uint64_t function(const uint16_t *path, uint64_t value);

extern function *const functions[];
extern const int function_count;
