/* Follows a paused guest program's frame pointers, which lead beyond the copy of its stack. */
#pragma once

#include <xprof/base/buffer.h>

#include "registers.h"
#include "task_copy.h"

/* Appends a sample's user_frames, of which the first is only a placeholder. Gives their number. */
uint16_t frame_chain_append(const struct vcpu_view *view, const struct registers *registers,
			    const struct task_copy *task, struct buffer *out);
