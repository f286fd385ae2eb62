/* Keeps the names of what a filter left out from a report or an archive that is passed on. */
#pragma once

#include <xprof/base/intern.h>
#include <xprof/report/filter.h>
#include <xprof/stream/reader.h>

/* Appends only the recorder's name, as its options name guests, processes and a program. */
void append_bare_command(const char *line, struct buffer *out);

/* Refuses a --domain that is one guest's name with commas in it, and also a list of others. */
MUST_CHECK struct error *check_domains_are_clear(const struct filter *filter,
						 const struct part *part);

/* The names in one part. All zeroes is a new one. */
struct redactor {
	struct intern words[2]; /* of what was left out, and of what was kept */
	struct intern kept_domids;
};

void redactor_deinit(struct redactor *redactor);

/* The guests that the recorder was asked for. Those that never came have no definition. */
MUST_CHECK struct error *redactor_add_command(struct redactor *redactor, const char *command);

/* The host is always kept. */
MUST_CHECK struct error *redactor_add_domain(struct redactor *redactor,
					     const struct domain_def *domain, bool is_kept);

/* The name may be NULL. */
MUST_CHECK struct error *redactor_add_name(struct redactor *redactor, const char *name,
					   bool is_kept);

/*
 * Whether the note is about a guest that was left out. Its strings are free text, so it also goes
 * if they have a word that only something left out has in its name.
 */
bool redactor_rejects(const struct redactor *redactor, const struct note *note);
