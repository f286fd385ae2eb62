/* Whether a function that has no unwind table keeps a frame pointer, by its code. */
#pragma once

#include <xprof/arch/arch.h>

#define PROLOGUE_MAX_BYTES 512

/* code is the function's start. False unless it surely leaves that register to some outer frame. */
bool prologue_lacks_frame_pointer(const struct arch *arch, struct cursor code);
