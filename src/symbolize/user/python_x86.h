/* The stub through which Python, with -X perf, calls its interpreter for each function. */
#pragma once

#include "unwind/cfi.h"

#define PYTHON_PREFIX "py::" /* of the names that it gives them */

/* The size of the stub that those bytes begin with, or 0. */
size_t python_stub_size(struct cursor code);

/* Its forms differ in size. False if that architecture has none of that size. */
bool python_stub_rule(const struct arch *arch, uint64_t size, uint64_t offset,
		      struct cfi_rule *rule);
