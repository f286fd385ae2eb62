/* Parses a --passive-domains list, and matches guests against it. */
#include "selection.h"

#include <stdio.h>
#include <string.h>

static bool is_dom0(const char *word)
{
	return (is_decimal(word) && !strtoull(word, NULL, 10)) || strcmp(word, "Domain-0") == 0;
}

static struct error *check_taken(const string_vec *words)
{
	vec_each(word, words) {
		if (is_dom0(*word))
			return error_new("domain 0 is always profiled, and is no passive domain; "
					 "list guests only");
		if (**word == '-')
			return error_new(
				"'%s' leaves a guest out of 'all', so the list must begin with all",
				*word);
		if (strcmp(*word, "all") == 0)
			return error_new(
				"'all' takes every guest; put it first, and list no other");
		for (char **earlier = words->data; earlier < word; earlier++)
			if (strcmp(*earlier, *word) == 0)
				return error_new("domain %s is listed twice; list each guest once",
						 *word);
	}
	return NULL;
}

static bool has(const string_vec *names, const char *word)
{
	vec_each(name, names)
		if (strcmp(*name, word) == 0)
			return true;
	return false;
}

/* How many words, from that one on, are the parts of this name; or 0. */
static size_t count_parts(const string_vec *words, size_t first, const char *name)
{
	const char *at = name;

	for (size_t i = first; i < words->len; i++) {
		const char *word = words->data[i] + (i == first && *words->data[i] == '-');

		if (strncmp(at, word, strlen(word)) != 0)
			return 0;
		at += strlen(word);
		at += strspn(at, " ");
		if (!*at)
			return i + 1 - first;
		if (*at != ',')
			return 0;
		at += 1 + strspn(at + 1, " ");
	}
	return 0;
}

/* A comma in a name separates nothing, unless each part is the name of a guest too. */
static struct error *join_name(string_vec *words, size_t first, const string_vec *names)
{
	char **word = &words->data[first];
	const bool has_sign = **word == '-';
	const char *longest = NULL;
	size_t parts = 1, named;
	char *joined;

	vec_each(name, names) {
		const size_t count = count_parts(words, first, *name);

		longest = count > parts ? *name : longest;
		parts = MAX(parts, count);
	}
	for (named = 0; named < parts && !has_sign && has(names, word[named]);)
		named++;
	if (!longest || named == parts)
		return NULL;
	TRY_ALLOC(asprintf(&joined, "%s%s", has_sign ? "-" : "", longest) >= 0);
	for (size_t i = 0; i < parts; i++)
		free(word[i]);
	*word = joined;
	words->len -= parts - 1;
	memmove(word + 1, word + parts, (words->len - first - 1) * sizeof(*word));
	return NULL;
}

struct error *selection_parse(struct selection *selection, const char *list,
			      const string_vec *names)
{
	string_vec *words = &selection->words;

	TRY(parse_list(list, words));
	for (size_t i = 0; i < words->len; i++)
		TRY(join_name(words, i, names));
	selection->all = strcmp(words->data[0], "all") == 0;
	if (!selection->all)
		return check_taken(words);

	free(words->data[0]);
	memmove(words->data, words->data + 1, --words->len * sizeof(*words->data));
	vec_each(word, words) {
		if (**word != '-')
			return error_new("after 'all' come only guests to leave out; write -%s",
					 *word);
		memmove(*word, *word + 1, strlen(*word));
	}
	return NULL;
}

void selection_deinit(struct selection *selection)
{
	string_vec_deinit(&selection->words);
	string_vec_deinit(&selection->remembered);
}

bool selection_takes(const struct selection *selection, uint32_t domid, const char *name,
		     const char *uuid, size_t *position)
{
	*position = SIZE_MAX;
	for (size_t i = 0; i < selection->words.len; i++) {
		const char *word = selection->words.data[i];

		if (word_names_domain(word, domid, name, uuid) ||
		    (selection->all && strcasecmp(word, name) == 0)) {
			*position = i;
			return !selection->all;
		}
	}
	return selection->all && !has(&selection->remembered, uuid);
}

struct error *selection_remember(struct selection *selection, const char *uuid)
{
	return string_vec_add(&selection->remembered, uuid);
}

bool selection_leaves_out_names(const struct selection *selection)
{
	vec_each(word, &selection->words)
		if (!is_decimal(*word))
			return selection->all;
	return false;
}
