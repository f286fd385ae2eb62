/* Parses a --passive-domains list, and matches guests against it. */
#include "selection.h"

#include <string.h>

#include <xprof/stream/records.h>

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

struct error *selection_parse(struct selection *selection, const char *list)
{
	string_vec *words = &selection->words;

	TRY(parse_list(list, words));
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

bool word_names_guest(const char *word, uint32_t domid, const char *name)
{
	if (is_decimal(word))
		return domid != NO_NUMBER && strtoull(word, NULL, 10) == domid;
	return strcmp(word, name) == 0;
}

bool selection_takes(const struct selection *selection, uint32_t domid, const char *name,
		     const char *uuid, size_t *position)
{
	*position = SIZE_MAX;
	for (size_t i = 0; i < selection->words.len; i++) {
		const char *word = selection->words.data[i];

		if (word_names_guest(word, domid, name) ||
		    (selection->all && (!strcasecmp(word, name) || !strcasecmp(word, uuid)))) {
			*position = i;
			return !selection->all;
		}
	}
	vec_each(left_out, &selection->remembered)
		if (strcmp(*left_out, uuid) == 0)
			return false;
	return selection->all;
}

struct error *selection_remember(struct selection *selection, const char *uuid)
{
	AUTO_FREE char *copy = strdup(uuid);

	TRY_ALLOC(copy && vec_reserve(&selection->remembered, selection->remembered.len + 1));
	selection->remembered.data[selection->remembered.len++] = TAKE(copy);
	return NULL;
}

bool selection_leaves_out_names(const struct selection *selection)
{
	vec_each(word, &selection->words)
		if (!is_decimal(*word))
			return selection->all;
	return false;
}
