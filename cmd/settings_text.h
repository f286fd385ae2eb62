/* Lines of NAME = VALUE, as people type them and editors save them. */
#pragma once

#include <xprof/base/buffer.h>
#include <xprof/base/error.h>

/*
 * Sets values[i] for each of the names that the text has; they must be NULL before. A value points
 * into the text, and still has its quotes and its comment. Errors start with path and the line.
 */
MUST_CHECK struct error *settings_text_parse(struct buffer *text, const char *path,
					     const char *const *names, size_t count, char **values);

/* These change the value in place. The second takes off a pair of quotes around the whole. */
char *value_without_comment(char *value);
char *value_without_quotes(char *value);
