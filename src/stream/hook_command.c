/* Reads enough of a shell's syntax to tell whether a command expands its own arguments. */
#include <xprof/stream/hook_command.h>

#include <ctype.h>
#include <string.h>

static bool is_one_of(char character, const char *set)
{
	return character && strchr(set, character);
}

bool hook_command_takes_path(const char *command)
{
	uint64_t quoted = 0; /* by double quotes; a bit for each open parenthesis */
	size_t braces = 0;   /* that are open in a function */
	bool in_function = false;

	for (const char *at = command; *at; at++) {
		if (*at == '\\' && at[1]) {
			at++;
		} else if (*at == '$' && at[1] == '(') {
			quoted <<= 1;
			at++;
		} else if (*at == '$' && !in_function &&
			   is_one_of(at[at[1] == '{' ? 2 : 1], "1@*")) {
			return true;
		} else if (*at == '"') {
			quoted ^= 1;
		} else if (quoted & 1) {
			continue;
		} else if (*at == '\'') {
			at = strchr(at + 1, '\'') ?: at;
		} else if (*at == '#' && (at == command || is_one_of(at[-1], " \t\n;&|"))) {
			at += strcspn(at, "\n") - 1;
		} else if (*at == '(') {
			in_function |= at[1 + strspn(at + 1, " \t")] == ')';
			quoted <<= 1;
		} else if (*at == ')') {
			quoted >>= 1;
		} else if (*at == '{' && in_function) {
			braces++;
		} else if (*at == '}' && braces) {
			in_function = --braces;
		}
	}
	return false;
}

void hook_command_append(struct buffer *script, const char *command)
{
	size_t length = strlen(command);

	/* After a line break, the path would be run as a command. */
	while (length && isspace((unsigned char)command[length - 1]))
		length--;
	buffer_printf(script, "%.*s%s", (int)length, command,
		      hook_command_takes_path(command) ? "" : " \"$1\"");
}
