/* Parses the values of options: lists, numbers, durations and sizes. */
#include <xprof/base/parse.h>

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <strings.h>

#define BLANKS " \t\r\n"
#define DIGITS "0123456789"
#define MAX_RANGE 65536

void string_vec_deinit(string_vec *strings)
{
	vec_each(string, strings)
		free(*string);
	vec_deinit(strings);
}

struct error *string_vec_add(string_vec *strings, const char *string)
{
	AUTO_FREE char *copy = strdup(string);

	TRY_ALLOC(copy && vec_reserve(strings, strings->len + 1));
	strings->data[strings->len++] = TAKE(copy);
	return NULL;
}

struct error *parse_list_by(const char *text, size_t (*item_length)(const char *),
			    string_vec *items)
{
	const char *at = text + strspn(text, BLANKS);

	do {
		size_t span = item_length(at);
		size_t size = span;

		while (size && isspace((unsigned char)at[size - 1]))
			size--;
		if (!size)
			return error_new("'%s' has an empty item; separate items with one comma",
					 text);

		AUTO_FREE char *item = strndup(at, size);

		TRY_ALLOC(item && vec_push(items, item));
		item = NULL;
		at += span + (at[span] == ',');
		at += strspn(at, BLANKS);
	} while (*at);
	return NULL;
}

static size_t before_comma(const char *text)
{
	size_t length = strcspn(text, ",");

	while (text[length] && length && text[length - 1] == '\\')
		length += 1 + strcspn(text + length + 1, ",");
	return length;
}

struct error *parse_list(const char *text, string_vec *items)
{
	const size_t first = items->len;

	TRY(parse_list_by(text, before_comma, items));
	for (size_t i = first; i < items->len; i++)
		for (char *at = items->data[i]; (at = strstr(at, "\\,")); at++)
			memmove(at, at + 1, strlen(at));
	return NULL;
}

bool word_names_domain(const char *word, uint32_t domid, const char *name, const char *uuid)
{
	if (is_decimal(word))
		return domid != UINT32_MAX && strtoull(word, NULL, 10) == domid;
	return strcmp(word, name) == 0 || strcasecmp(word, uuid) == 0;
}

bool is_decimal(const char *text)
{
	return *text && !text[strspn(text, DIGITS)];
}

struct error *parse_number(const char *text, uint64_t min, uint64_t max, uint64_t *out)
{
	const char *start = text + strspn(text, BLANKS);
	char *end;

	errno = 0;
	*out = strtoull(start, &end, 10);
	if (!isdigit((unsigned char)*start) || errno || end[strspn(end, BLANKS)] || *out < min ||
	    *out > max)
		return error_new("'%s' is not a whole number from %" PRIu64 " to %" PRIu64, text,
				 min, max);
	return NULL;
}

static int compare_u32(const void *a, const void *b)
{
	return COMPARE(*(const uint32_t *)a, *(const uint32_t *)b);
}

static struct error *parse_range(char *item, uint32_t max, u32_vec *numbers)
{
	char *dash = strchr(item + 1, '-');
	uint64_t first, last;

	if (dash)
		*dash = '\0';
	TRY(parse_number(item, 0, max, &first));
	last = first;
	if (dash)
		TRY(parse_number(dash + 1, first, MIN(max, first + MAX_RANGE), &last));
	for (; first <= last; first++)
		TRY_ALLOC(vec_push(numbers, (uint32_t)first));
	return NULL;
}

struct error *parse_number_list(const char *text, uint32_t max, u32_vec *numbers)
{
	AUTO_FREE char *copy = strdup(text);
	size_t kept = 0;
	char *rest;

	TRY_ALLOC(copy);
	char *item = strtok_r(copy, "," BLANKS, &rest);

	if (!item)
		return error_new("the list is empty; give numbers such as 1,3-5");
	for (; item; item = strtok_r(NULL, "," BLANKS, &rest))
		TRY(parse_range(item, max, numbers));
	vec_sort(numbers, compare_u32);
	vec_each(number, numbers)
		if (!kept || numbers->data[kept - 1] != *number)
			numbers->data[kept++] = *number;
	numbers->len = kept;
	return NULL;
}

static uint64_t time_unit(const char *name, size_t size)
{
	static const struct {
		const char *names[5];
		uint64_t ns;
	} units[] = {
		{ { "ns" }, 1 },
		{ { "us" }, NS_PER_US },
		{ { "ms", "msec" }, NS_PER_MS },
		{ { "s", "sec", "secs", "second", "seconds" }, NS_PER_S },
		{ { "m", "min", "mins", "minute", "minutes" }, 60 * NS_PER_S },
		{ { "h", "hr", "hrs", "hour", "hours" }, 3600 * NS_PER_S },
		{ { "d", "day", "days" }, 86400 * NS_PER_S },
		{ { "w", "week", "weeks" }, 7 * 86400 * NS_PER_S },
	};

	for (size_t i = 0; i < ARRAY_LEN(units); i++)
		for (size_t j = 0; j < ARRAY_LEN(units[i].names) && units[i].names[j]; j++)
			if (strlen(units[i].names[j]) == size &&
			    strncasecmp(units[i].names[j], name, size) == 0)
				return units[i].ns;
	return 0;
}

struct error *parse_duration(const char *text, uint64_t *ns)
{
	const char *start = text + strspn(text, BLANKS);
	const char *at = start;
	double total = 0;

	do {
		bool first = at == start;
		size_t digits = strspn(at, DIGITS ".");
		size_t letters = 0;
		char *end;
		double value = strtod(at, &end);
		bool is_number = digits && end == at + digits;

		at += digits;
		at += strspn(at, BLANKS);
		while (isalpha((unsigned char)at[letters]))
			letters++;

		uint64_t unit = first && !*at ? NS_PER_S : time_unit(at, letters);

		if (!is_number || !unit)
			return error_new(
				"'%s' is not a length of time; write it like 10s, 250ms or 1.5h",
				text);
		total += value * (double)unit;
		at += letters;
		at += strspn(at, BLANKS);
	} while (*at);

	if (total >= (double)(INT64_MAX / 2))
		return error_new("'%s' is too long a time", text);
	*ns = (uint64_t)(total + 0.5);
	return NULL;
}

struct error *parse_size(const char *text, uint64_t *bytes)
{
	static const char prefixes[] = "kmgt";
	const char *at = text + strspn(text, BLANKS);
	size_t digits = strspn(at, DIGITS ".");
	char *end;
	double size = strtod(at, &end);
	bool is_number = digits && end == at + digits;

	at += digits;
	at += strspn(at, BLANKS);

	const char *prefix = *at ? strchr(prefixes, tolower((unsigned char)*at)) : NULL;

	if (prefix) {
		size *= (double)(UINT64_C(1024) << 10 * (prefix - prefixes));
		at += 1 + (tolower((unsigned char)at[1]) == 'i');
	}
	at += tolower((unsigned char)*at) == 'b';
	if (!is_number || at[strspn(at, BLANKS)] || size >= (double)(INT64_MAX / 2))
		return error_new("'%s' is not a size; write it like 32K, 500M or 2GiB", text);
	*bytes = (uint64_t)size;
	return NULL;
}
