/* The words for a reason's cause. Remedies depend on the recording, and are the report's. */
#pragma once

#include <xprof/base/buffer.h>
#include <xprof/stream/reasons.h>

/* Appends a clause about "their addresses" and "it", the image. Its values are untrusted. */
void reason_cause(const struct reason *reason, struct buffer *out);
