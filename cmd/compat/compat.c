#include "compat.h"

#include <string.h>

const struct compat_command compat_commands[] = {
	{ 0 },
};

const struct compat_command *compat_find(const char *name)
{
	for (const struct compat_command *command = compat_commands; command->name; command++)
		if (strcmp(command->name, name) == 0)
			return command;
	return NULL;
}
