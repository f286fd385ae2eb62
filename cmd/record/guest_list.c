/* Reads lists of guests, with their quotes, separators and names to leave out. */
#include "guest_list.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#define BLANKS " \t\r\n"
#define SEPARATORS ",;"
#define QUOTES "\"'"
#define NEVER_IN_NAME "\"`*?$\\"
#define ONLY_IF_QUOTED "'[]{}<>|/:=#&+!~%^"

/* A word processor's quotes, dashes, commas and spaces, and bytes that are not UTF-8. */
static bool has_typography(const char *name)
{
	for (const uint8_t *at = (const uint8_t *)name; *at; at++) {
		if (*at < 0x80)
			continue;
		if (*at <= 0xc2 || (at[1] & 0xc0) != 0x80 || (*at == 0xe2 && at[1] <= 0x88) ||
		    (*at == 0xe3 && at[1] == 0x80) || (*at == 0xef && at[1] >= 0xb8))
			return true;
		while ((at[1] & 0xc0) == 0x80)
			at++;
	}
	return false;
}

static bool is_name(const char *name)
{
	const char last = *name ? name[strlen(name) - 1] : '.';

	return !strchr("-'[{(<#/!", *name) && !strchr("'.:", last) &&
	       !strpbrk(name, NEVER_IN_NAME "\r\n") && !has_typography(name);
}

/* As in "Windows 10 (64-bit)", where the words before them are left out too. */
static bool has_stray_brackets(const char *name)
{
	const char *opening = strchr(name, '(');

	return opening ? opening[-1] != ' ' || !strchr(opening, ')') : strchr(name, ')') != NULL;
}

/* Such as 3-5 or 3..5, alone or among other words. It would be taken for one guest's name. */
static bool has_range_of_ids(const char *name)
{
	for (const char *word = name; *word; word += strspn(word, BLANKS)) {
		const int length = (int)strcspn(word, BLANKS);
		int dashed = 0, dotted = 0;

		sscanf(word, "%*[0-9]-%*[0-9]%n", &dashed);
		sscanf(word, "%*[0-9]..%*[0-9]%n", &dotted);
		if (dashed == length || dotted == length)
			return true;
		word += length;
	}
	return false;
}

static void add_left_out(const char *name, struct buffer *joined)
{
	AUTO_BUFFER struct buffer item = { 0 };

	buffer_printf(&item, ",-%s,", name);
	if (!strstr(buffer_string(joined), buffer_string(&item)))
		buffer_printf(joined, "-%s,", name);
	joined->failed |= item.failed;
}

/* Names that only spaces divide are taken both ways: leaving out more does no harm. */
static struct error *leave_out(char *name, struct buffer *joined)
{
	char *rest;

	if (strcasecmp(name, "all") == 0)
		return error_new("all is no guest to leave out; profile no guests instead");
	add_left_out(name, joined);
	for (char *word = strtok_r(name, BLANKS, &rest); word;
	     word = strtok_r(NULL, BLANKS, &rest)) {
		word += *word == '-';
		if (is_name(word) && strcasecmp(word, "all") != 0)
			add_left_out(word, joined);
		else if (strpbrk(word, "'.:") && isalnum((unsigned char)word[*word == '\'']))
			return error_new("'%s' is no guest's name; put commas between the names",
					 word);
	}
	return NULL;
}

static struct error *add_name(char *name, bool has_minus, bool is_quoted,
			      enum guest_list_place place, struct buffer *joined)
{
	const bool follows_all = strncmp(buffer_string(joined), "all,", strlen("all,")) == 0;

	if (!has_minus && *name == '-') {
		has_minus = true;
		name += 1 + strspn(name + 1, BLANKS);
	}
	has_minus |= place == GUESTS_TO_LEAVE_OUT;
	if (!is_name(name))
		return error_new("'%s' is no guest's name; give whole names, ids or UUIDs, with "
				 "plain commas between them",
				 name);
	if (!is_quoted && (strpbrk(name, ONLY_IF_QUOTED) || has_stray_brackets(name) ||
			   (!has_minus && strpbrk(name, BLANKS))))
		return error_new("'%s' may be one name or more; put commas between names, or "
				 "quotes around one",
				 name);
	if (!is_quoted && has_range_of_ids(name))
		return error_new(
			"'%s' looks like a range; list each id, or put quotes around a name", name);
	if (!has_minus && strncasecmp(name, "all ", strlen("all ")) == 0)
		return error_new("'%s' needs commas; write it like all,-db", name);
	if (place != GUESTS_IN_OPTION && has_minus != follows_all)
		return error_new("'%s': only all takes names to leave out, and no others", name);
	if (has_minus)
		return leave_out(name, joined);
	buffer_printf(joined, "%s,", strcasecmp(name, "all") == 0 ? "all" : name);
	return NULL;
}

static char *trimmed_copy(const char *text, size_t size)
{
	for (; size && isspace((unsigned char)*text); size--)
		text++;
	while (size && isspace((unsigned char)text[size - 1]))
		size--;
	return strndup(text, size);
}

/* NOLINTNEXTLINE(misc-no-recursion): once for each kind of quote at most */
static struct error *add_list(const char *text, bool is_quoted, enum guest_list_place place,
			      struct buffer *joined)
{
	AUTO_FREE char *list = trimmed_copy(text, strlen(text));
	char *at = list;

	TRY_ALLOC(list);
	if (*list == '[' && list[strlen(list) - 1] == ']') {
		list[strlen(list) - 1] = '\0';
		at += 1 + strspn(at + 1, BLANKS);
		if (!*at && place == GUESTS_TO_LEAVE_OUT)
			return NULL;
	}
	do {
		const bool has_minus = *at == '-' && at[1] && strchr(QUOTES, at[1]);
		const char *start = at + has_minus;
		const bool has_quotes = *start && strchr(QUOTES, *start);
		char *end = has_quotes ? strchr(start + 1, *start) : at + strcspn(at, SEPARATORS);

		if (!end || (has_quotes && !strchr(SEPARATORS BLANKS, end[1])))
			return error_new("the quotes in %s do not pair up", text);
		start += has_quotes;

		AUTO_FREE char *item = trimmed_copy(start, (size_t)(end - start));

		TRY_ALLOC(item);
		if (!*item)
			return error_new("'%s' has an empty item; separate items with one comma",
					 text);
		if (has_quotes && (strpbrk(item, SEPARATORS) || strchr(QUOTES "[", *item)) &&
		    !has_minus)
			TRY(add_list(item, true, place, joined));
		else if (strpbrk(item, SEPARATORS))
			return error_new("'%s' needs a minus before each name", item);
		else
			TRY(add_name(item, has_minus, is_quoted || has_quotes, place, joined));
		at = end + has_quotes;
		at += strspn(at, BLANKS);
		at += *at && strchr(SEPARATORS, *at);
		at += strspn(at, BLANKS);
	} while (*at);
	return NULL;
}

struct error *guest_list_add(const char *text, enum guest_list_place place, struct buffer *joined)
{
	TRY(add_list(text, place == GUESTS_IN_OPTION, place, joined));
	TRY_ALLOC(!joined->failed);
	return NULL;
}
