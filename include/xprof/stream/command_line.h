/* A recorded command line, as it may be shown to others. */
#pragma once

#include <xprof/base/buffer.h>

/*
 * Appends the recorder's own options, the profiled program's name and OProfile's settings. The
 * program's arguments and the hook's command may hold secrets, and become "...", as does all from
 * an option that is not known. Takes xprof's and perf's command lines, and its own result.
 */
void command_line_redact(const char *line, struct buffer *out);

/* Appends a space and the word, quoted if a shell would need that. */
void command_line_append(struct buffer *line, const char *word);
