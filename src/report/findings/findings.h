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

/* Starts the command with xprof report, on the same inputs and time, for one domain or NO_NUMBER.
 */
void draft_report(struct finding_draft *draft, const struct profile *profile, uint32_t domid);

/* For how long the domain was recorded. Never 0. */
uint64_t watched_time(const struct profile *profile, const struct account *account);

/* By Xen's count, or without Xen by its samples. */
uint64_t cpu_time_of(const struct profile *profile, const struct account *account);

/* scheduler.c */
finding_rule find_starved, find_capped, find_slow_wakeups, find_crashed;
/* exits.c */
finding_rule find_costly_exits;
/* threads.c */
finding_rule find_lock_waits, find_disk_waits, find_network_waits, find_run_queue;
/* costs.c */
finding_rule find_costly_hypercall, find_costly_backends, find_costly_service;

/* The last step of loading a profile. */
MUST_CHECK struct error *make_findings(struct profile *profile);
