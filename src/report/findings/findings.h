/*
 * What is wrong with the host, in a few sentences. A rule is a small function that looks at one
 * domain, and has a line in the table of findings.c.
 */
#pragma once

#include "profile.h"

#define FINDINGS_MAX 5

/* A rule that has nothing to say leaves it empty. Names go in as they are. */
struct finding_draft {
	struct buffer text;    /* one sentence with its figure, and no full stop */
	struct buffer command; /* that shows more */
	uint64_t cost_ns;      /* the time that it concerns; the largest come first */
};

typedef void finding_rule(const struct profile *profile, const struct account *account,
			  struct finding_draft *draft);

/* Starts the text with the domain's name. */
void draft_subject(struct finding_draft *draft, const struct profile *profile,
		   const struct account *account);

/* Starts the command with xprof report, on the same inputs and time, for one domain. */
void draft_report(struct finding_draft *draft, const struct profile *profile, uint32_t domid);

/* scheduler.c */
finding_rule find_starved, find_capped, find_slow_wakeups, find_crashed;
/* exits.c */
finding_rule find_costly_exits;

/* The last step of loading a profile. */
MUST_CHECK struct error *make_findings(struct profile *profile);
