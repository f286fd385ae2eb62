/* The messages and exit statuses of xprof record, for the subcommands that share them. */
#pragma once

#include "arguments.h"

#define EXIT_RECORD_FAILURE 125 /* so that it stands out from the command's */

/* Records in this process, with a status line and the totals. Returns the exit status. */
int record_in_foreground(struct recorder_options *options);

/* Says the recorder's error, unless that has been done, and frees it. It may be NULL. */
int record_exit_status(const struct recorder_result *result, struct error *error);
