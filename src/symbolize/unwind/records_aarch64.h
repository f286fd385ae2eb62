/* Linux's chain of frame records on arm64, which crosses stacks and leads through exceptions. */
#pragma once

#include "unwinder.h"

/*
 * Moves to the caller, or to what an exception interrupted, which may be a program. The frame must
 * have its record. in_entry_code says that it is that of an exception's entry.
 */
enum unwind_result unwind_by_linux_record(struct unwinder *unwinder, bool in_entry_code);

/* Whether the frame's record is the one that Linux leaves under a thread of its own. */
bool linux_record_is_last(const struct unwinder *unwinder);
