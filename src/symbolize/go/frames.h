/* How to leave a Go function's frame, by the sizes of frames in Go's table. */
#pragma once

#include "table.h"

struct cfi_rule;

/* False if the table does not describe the code at that address. */
bool go_frame_rule(const struct go_table *table, const struct arch *arch, uint64_t address,
		   struct cfi_rule *rule);
