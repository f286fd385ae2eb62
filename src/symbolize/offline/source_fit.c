/* Checks that a source text has code on the lines and columns where DWARF puts it. */
#include "source_fit.h"

#include <ctype.h>
#include <fnmatch.h>

#define SEARCHES_MAX 32 /* of the whole file, for a name that is not on its line */
#define LINE_MAX_BYTES 4096
#define QUALIFIED_NAME_LINES 3
#define ARGUMENT_MIN_BYTES 2

struct text {
	const char *bytes;
	size_t size;
};

static struct text line_of(const struct source_file *file, uint32_t line)
{
	size_t start = file->line_starts.data[line - 1];
	size_t end = line < file->line_starts.len ? file->line_starts.data[line] : file->text.len;

	return (struct text){ (const char *)file->text.data + start, end - start };
}

static bool is_in_word(char letter)
{
	return isalnum((unsigned char)letter) || letter == '_';
}

/* Takes the next identifier or number off the text. At the end, its size is 0. */
static struct text next_word(struct text *text)
{
	for (; text->size && !is_in_word(*text->bytes); text->size--)
		text->bytes++;

	struct text word = { text->bytes, 0 };

	for (; text->size && is_in_word(*text->bytes); text->size--, text->bytes++)
		word.size++;
	return word;
}

static bool has_word(struct text text, struct text wanted)
{
	for (struct text word; (word = next_word(&text)).size;)
		if (word.size == wanted.size && memcmp(word.bytes, wanted.bytes, word.size) == 0)
			return true;
	return false;
}

/* GCC gives the line on which a qualified name begins. */
static bool has_name(const struct source_file *file, uint32_t first, struct text name)
{
	const struct text line = line_of(file, first);
	const size_t more =
		memmem(line.bytes, line.size, "::", 2) || memchr(line.bytes, '<', line.size)
			? QUALIFIED_NAME_LINES
			: 0;
	const struct text last = line_of(file, (uint32_t)MIN(first + more, file->line_starts.len));

	return has_word(
		(struct text){ line.bytes,
			       MIN((size_t)(last.bytes + last.size - line.bytes), LINE_MAX_BYTES) },
		name);
}

static bool is_in_capitals(struct text word)
{
	for (size_t i = 0; i < word.size; i++)
		if (islower((unsigned char)word.bytes[i]))
			return false;
	return word.size > 1 && !isdigit((unsigned char)*word.bytes);
}

/* A macro can define a function under a name of its own, or under one made of its argument. */
static bool may_expand_to(struct text line, struct text name)
{
	for (struct text word; (word = next_word(&line)).size;)
		if (is_in_capitals(word) || (word.size >= ARGUMENT_MIN_BYTES &&
					     memmem(name.bytes, name.size, word.bytes, word.size)))
			return true;
	return false;
}

static bool is_blank(struct text line)
{
	for (size_t i = 0; i < line.size; i++)
		if (!isspace((unsigned char)line.bytes[i]))
			return false;
	return true;
}

/* Compilers differ in how they count columns after a character that is not ASCII. */
static bool token_starts_at(struct text line, uint32_t column)
{
	for (size_t i = 0; i < MIN(line.size, column); i++)
		if (line.bytes[i] & 0x80)
			return true;
	if (column == 1)
		return true; /* also stands for the line as a whole */
	if (column > line.size || isspace((unsigned char)line.bytes[column - 1]))
		return false;
	/* clang gives the last letter of "= default". */
	return !is_in_word(line.bytes[column - 2]) || !is_in_word(line.bytes[column - 1]) ||
	       has_word(line, (struct text){ "default", strlen("default") });
}

/* Without a template's arguments. Of size 0 if the source would not have it as one word. */
static struct text plain_name(const char *function)
{
	struct text name = { function, 0 };

	while (is_in_word(function[name.size]))
		name.size++;
	if ((function[name.size] && function[name.size] != '<') ||
	    strncmp(function, "operator", strlen("operator")) == 0)
		name.size = 0;
	return name;
}

/* In other languages, and in what bison and the like are given, columns and names mean less. */
struct source_misfits source_find_misfits(const struct source_file *file,
					  const source_mark_vec *marks)
{
	const bool is_c = !fnmatch("*.@([chCH]|cc|hh|[ch]pp|[ch]xx|[ch]++|tcc|inl|ipp)", file->path,
				   FNM_EXTMATCH);
	const bool has_own_lines = is_c || !fnmatch("*.@(go|rs|[sS])", file->path, FNM_EXTMATCH);
	const struct text whole = { (const char *)file->text.data, file->text.len };
	struct source_misfits misfits = { 0 };
	size_t present = 0, absent = 0;
	uint32_t lacks_name = 0;

	vec_each(mark, marks) {
		if (mark->line > file->line_starts.len)
			return (struct source_misfits){ .line = mark->line };

		const struct text line = line_of(file, mark->line);
		const struct text name = plain_name(mark->function ?: "");

		if (line.size > LINE_MAX_BYTES)
			continue;
		if (has_own_lines && is_blank(line))
			return (struct source_misfits){ .line = mark->line };
		if (!is_c)
			continue;
		if (mark->column && !misfits.column && !token_starts_at(line, mark->column))
			misfits.column = mark->line;
		if (!name.size)
			continue;
		if (has_name(file, mark->line, name)) {
			present++;
		} else if (!may_expand_to(line, name)) {
			/* If it is nowhere in the file, a #define may have renamed it. */
			if (absent++ < SEARCHES_MAX && has_word(whole, name))
				return (struct source_misfits){ .line = mark->line };
			lacks_name = mark->line;
		}
	}
	misfits.line = absent > present ? lacks_name : 0;
	return misfits;
}
