/* Compares notes, word by word, with the names of what was kept and left out. */
#include "redaction.h"

#include "match.h"

#define BETWEEN_WORDS " \t\n,;:.='\"()[]/"

void append_bare_command(const char *line, struct buffer *out)
{
	const char *after_program = strchrnul(line, ' ');
	const bool has_subcommand = strncmp(after_program, " record", strlen(" record")) == 0;

	buffer_append(out, line, (size_t)(after_program - line));
	if (*line)
		buffer_printf(out, "%s ...", has_subcommand ? " record" : "");
}

static struct error *check_is_no_list(const char *name, const struct part *part)
{
	CLEANUP(filter_deinit) struct filter list = { 0 };

	TRY(filter_add(&list, FILTER_DOMAIN, name));
	vec_each(other, &part->domains)
		if (other->name && strcmp(other->name, name) != 0 &&
		    !filter_test_domain(&list, other))
			return error_new(
				"--domain: '%s' is a guest's name, and also a list that has "
				"domain %u; give ids, or write the name's commas as \\,",
				name, other->domid);
	return NULL;
}

struct error *check_domains_are_clear(const struct filter *filter, const struct part *part)
{
	const struct filter_term *term = &filter->terms[FILTER_DOMAIN];

	vec_each(pattern, &term->patterns) {
		/* One whose commas were escaped is not as it was typed. */
		if (!strchr(*pattern, ',') || !strstr(term->typed, *pattern))
			continue;
		vec_each(domain, &part->domains)
			if (domain->name && strcmp(domain->name, *pattern) == 0)
				TRY(check_is_no_list(domain->name, part));
	}
	return NULL;
}

void redactor_deinit(struct redactor *redactor)
{
	intern_deinit(&redactor->words[false]);
	intern_deinit(&redactor->words[true]);
	intern_deinit(&redactor->kept_domids);
}

/* Moves to the next word and gives its length; 0 at the end. */
static size_t next_word(const char **text)
{
	*text += strspn(*text, BETWEEN_WORDS "-");
	return strcspn(*text, BETWEEN_WORDS);
}

struct error *redactor_add_name(struct redactor *redactor, const char *name, bool is_kept)
{
	for (size_t length; name && (length = next_word(&name)); name += length)
		if (strspn(name, "0123456789") < length)
			TRY_ALLOC(intern_add(&redactor->words[is_kept], name, length));
	return NULL;
}

struct error *redactor_add_command(struct redactor *redactor, const char *command)
{
	for (const char *list = command; (list = strstr(list, "--passive-d"));) {
		list += strcspn(list, "= ");

		const char *end = strstr(list + !!*list, " -") ?: strchr(list, '\0');
		AUTO_FREE char *guests = strndup(list, (size_t)(end - list));

		TRY_ALLOC(guests);
		TRY(redactor_add_name(redactor, guests, false));
		list = end;
	}
	return redactor_add_name(redactor, "xprof all", true);
}

struct error *redactor_add_domain(struct redactor *redactor, const struct domain_def *domain,
				  bool is_kept)
{
	is_kept |= domain->kind == DOMAIN_HOST;
	if (is_kept)
		TRY_ALLOC(
			intern_add(&redactor->kept_domids, &domain->domid, sizeof(domain->domid)));
	TRY(redactor_add_name(redactor, domain->name, is_kept));
	return redactor_add_name(redactor, domain->uuid, is_kept);
}

static bool names_what_was_left_out(const struct redactor *redactor, const char *note)
{
	for (size_t length; (length = next_word(&note)); note += length)
		if (intern_find(&redactor->words[false], note, length) &&
		    !intern_find(&redactor->words[true], note, length))
			return true;
	return false;
}

bool redactor_rejects(const struct redactor *redactor, const struct note *note)
{
	return (note->domid &&
		!intern_find(&redactor->kept_domids, &note->domid, sizeof(note->domid))) ||
	       names_what_was_left_out(redactor, note->name) ||
	       names_what_was_left_out(redactor, note->path) ||
	       names_what_was_left_out(redactor, note->detail);
}
