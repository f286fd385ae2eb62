/* Keeps the recording that a new one replaces, and the one before that until it may go. */
#pragma once

#include <xprof/stream/output.h>

/* Renames the target to TARGET.old, and what had that name to the output's spare. */
MUST_CHECK struct error *old_make_room(struct output *output);

/* Undoes that. */
void old_restore(struct output *output);

/* Deletes the spare, or says why it stays. */
void old_settle(struct output *output, bool run_failed);

/* The first of PREFIX.1, PREFIX.2... that nothing has. NULL if memory ran out. */
char *unused_name(const char *prefix);
