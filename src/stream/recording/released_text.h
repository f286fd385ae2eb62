/* What xprof 0.1.0 stored as text, which is thereby part of the format, turned into values. */
#pragma once

#include <xprof/base/arena.h>
#include <xprof/stream/records.h>

/* Why an image lacks names. Borrows the sentence, and may put a part of it in the arena. */
struct reason reason_from_sentence(const char *sentence, struct arena *strings);

/* OProfile's settings, from a comment at the end of the command line. Borrows the command. */
struct oprofile_def oprofile_from_command(const char *command);
