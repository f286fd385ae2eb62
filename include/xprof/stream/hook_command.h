/* How the shell command of --on-rotate gets its segment's path, which the shell has as $1. */
#pragma once

#include <xprof/base/buffer.h>

/* Whether it has $1, $@ or $*, and not only in single quotes, a comment or a function's body. */
bool hook_command_takes_path(const char *command);

/* Appends the command, with the path as its last argument unless it takes that itself. */
void hook_command_append(struct buffer *script, const char *command);
