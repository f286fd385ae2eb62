/* xprof 0.1.0 stored why an image lacks names as a sentence, which is thereby part of the format.
 */
#pragma once

#include <xprof/base/arena.h>
#include <xprof/stream/reasons.h>

/* Borrows the sentence, and may put a part of it in the arena. */
struct reason reason_from_sentence(const char *sentence, struct arena *strings);
