/* What is done only for a person at a terminal. */
#pragma once

#include <stdio.h>

#include <xprof/base/error.h>

/* Of standard output; 0 if unknown. */
size_t terminal_columns(void);

/* Whether TERM says that escapes will not work. */
bool terminal_is_dumb(void);

/* False under NO_COLOR, and on a dumb terminal. */
bool terminal_takes_styles(void);

/* PAGER, or less. NULL if there is none. */
FILE *pager_open(void);

/* Waits for it, and passes on the error of writing unless the reader merely quit early. */
MUST_CHECK struct error *pager_close(FILE *pager, struct error *error);

/* One line on standard error, if that is a terminal and the work has lasted a while. */
void progress_show(uint64_t samples_read);
void progress_end(void);
