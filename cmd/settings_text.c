/* Splits a file of settings into names and values. */
#include "settings_text.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

#define BLANKS " \t"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

static char *trim(char *text)
{
	char *end = text + strlen(text);

	while (end > text && isspace((unsigned char)end[-1]))
		*--end = '\0';
	return text + strspn(text, BLANKS);
}

/* The quote in o'clock opens nothing. */
char *value_without_comment(char *value)
{
	for (char *at = value; *at; at++) {
		const bool may_open = at == value || !isalnum((unsigned char)at[-1]);
		char *closing = may_open && strchr("\"'", *at) ? strchr(at + 1, *at) : NULL;

		if (closing) {
			at = closing;
		} else if (*at == '#' && (at == value || strchr(BLANKS "\"'", at[-1]))) {
			*at = '\0';
			break;
		}
	}
	return trim(value);
}

char *value_without_quotes(char *value)
{
	const size_t length = strlen(value);

	if (length < 2 || !strchr("\"'", *value) || strchr(value + 1, *value) != value + length - 1)
		return value;
	value[length - 1] = '\0';
	return value + 1;
}

static struct error *parse_line(char *line, const char *const *names, size_t count, char **values)
{
	char *equals = strchr(line, '=');

	if (!*line || *line == '#' || *line == ';')
		return NULL;
	if (!equals)
		return error_new("'%s' is not NAME = VALUE", line);
	*equals = '\0';

	char *name = trim(line);

	for (char *mark = name; (mark = strchr(mark, '_'));)
		*mark = '-';
	for (size_t i = 0; i < count; i++) {
		if (strcasecmp(name, names[i]) != 0)
			continue;
		if (values[i])
			return error_new("%s is set twice; keep one line", names[i]);
		values[i] = trim(equals + 1);
		return NULL;
	}
	return error_new("there is no setting '%s'; see the manual", name);
}

/* Each kind of line end becomes one line feed, and each no-break space a space. */
static void normalise(char *text)
{
	char *to = text;

	for (const char *from = text; *from; from++) {
		bool no_break_space = from[0] == '\xc2' && from[1] == '\xa0';

		from += no_break_space || (from[0] == '\r' && from[1] == '\n');
		*to++ = no_break_space ? ' ' : *from == '\r' ? '\n' : *from;
	}
	*to = '\0';
}

struct error *settings_text_parse(struct buffer *text, const char *path, const char *const *names,
				  size_t count, char **values)
{
	if (strlen(buffer_string(text)) != text->len)
		return error_new("%s is not plain text; save it as UTF-8", path);

	char *rest = (char *)text->data;

	TRY_ALLOC(rest);
	normalise(rest);
	if (strncmp(rest, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) == 0)
		rest += strlen(BYTE_ORDER_MARK);
	for (unsigned int number = 1; rest; number++) {
		struct error *error = parse_line(trim(strsep(&rest, "\n")), names, count, values);

		if (error)
			return error_wrap(error, "%s:%u", path, number);
	}
	return NULL;
}
