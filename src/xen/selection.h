/* A --passive-domains list, as a rule for guests that exist and for those to come. */
#pragma once

#include <xprof/base/parse.h>

struct selection {
	bool all;
	string_vec words; /* ids, names and UUIDs: those to take, or with all those to leave out */
	string_vec remembered;
};

/* The names are those of the guests that there are, which tell a name with commas from a list. */
MUST_CHECK struct error *selection_parse(struct selection *selection, const char *list,
					 const string_vec *names);
void selection_deinit(struct selection *selection);

/*
 * Whether to take a guest, and by which word it is taken or left out. An id means the guest that
 * had it at the start, so for later ones give NO_NUMBER. To leave one out, its name in another
 * case will do too.
 */
bool selection_takes(const struct selection *selection, uint32_t domid, const char *name,
		     const char *uuid, size_t *position);

/* A guest that is left out stays so through a reboot, which keeps its UUID. */
MUST_CHECK struct error *selection_remember(struct selection *selection, const char *uuid);

bool selection_leaves_out_names(const struct selection *selection);
