/* JSON strings and fields, from untrusted text. */
#include "json_text.h"

#include "formatting.h"

#define REPLACEMENT_CHARACTER 0xfffd

void json_string(const char *text, FILE *to)
{
	const char *pending = text;

	if (!text) {
		fputs("null", to);
		return;
	}
	fputc('"', to);
	while (*text) {
		const char *start = text;
		uint32_t code_point = utf8_next(&text);
		bool needs_backslash = code_point == '"' || code_point == '\\';

		if (!needs_backslash && code_point != INVALID_UTF8 && !is_control(code_point))
			continue;
		fwrite(pending, 1, (size_t)(start - pending), to);
		if (needs_backslash)
			fprintf(to, "\\%c", *start);
		else
			fprintf(to, "\\u%04x",
				code_point == INVALID_UTF8 ? REPLACEMENT_CHARACTER : code_point);
		pending = text;
	}
	fputs(pending, to);
	fputc('"', to);
}

void json_field(const char *name, const char *text, FILE *to)
{
	fprintf(to, "\"%s\": ", name);
	json_string(text, to);
	fputs(", ", to);
}

void json_list_field(const char *name, const char *const *texts, size_t count, FILE *to)
{
	fprintf(to, "\"%s\": [", name);
	for (size_t i = 0; i < count; i++) {
		fputs(i ? ", " : "", to);
		json_string(texts[i], to);
	}
	fputs("], ", to);
}

void json_begin_item(size_t index, int indent, FILE *to)
{
	fprintf(to, "%s\n%*s", index ? "," : "", indent, "");
}

void json_warnings(const warning_vec *warnings, FILE *to)
{
	for (size_t i = 0; i < warnings->len; i++) {
		json_begin_item(i, 2, to);
		json_string(warnings->data[i].text, to);
	}
}
