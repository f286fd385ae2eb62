/* Messages and the status line on standard error, and errors in options. */
#include "cmd.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "terminal.h"

#define CLEAR_LINE "\r\033[K"

static bool has_status_line;

char *make_printable(char *line)
{
	for (uint8_t *at = (uint8_t *)line; *at; at++) {
		bool c1_control = at[0] == 0xc2 && at[1] >= 0x80 && at[1] < 0xa0;

		if (c1_control)
			*at++ = '?';
		if (c1_control || *at < ' ' || *at == 0x7f)
			*at = '?';
	}
	return line;
}

void status_line_allow(void)
{
	has_status_line = isatty(STDERR_FILENO) && !terminal_is_dumb();
}

void status_line_show(const char *line)
{
	if (has_status_line)
		fprintf(stderr, CLEAR_LINE "%s", line);
}

void say(const char *format, ...)
{
	char line[4096];
	va_list args;

	va_start(args, format);
	vsnprintf(line, sizeof(line), format, args);
	va_end(args);
	fprintf(stderr, "%sxprof: %s\n", has_status_line ? CLEAR_LINE : "", make_printable(line));
}

void tell_user(const char *line)
{
	say("%s", line);
}

int fail(struct error *error, int status)
{
	say("%s", error->message);
	error_destroy(error);
	return status;
}

struct error *bad_option(int result, char *const *argv)
{
	const char *word = argv[optind - 1];
	const char letter[] = { '-', (char)optopt, '\0' };

	/* Within a cluster of letters, optind has not moved on yet. */
	if (optopt > 0 && optopt < 128 && strncmp(word, "--", 2) != 0)
		word = letter;
	if (result == ':')
		return error_new("%s needs a value; see xprof %s --help", word, argv[0]);
	return error_new("unknown option %s; see xprof %s --help", word, argv[0]);
}

struct error *in_option(const char *name, struct error *error)
{
	return error ? error_wrap(error, "%s", name) : NULL;
}
