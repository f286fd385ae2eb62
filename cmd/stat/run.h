/* One run of counting, as xprof stat and ocount both ask for it. */
#pragma once

#include <xprof/collector/counting.h>
#include <xprof/report/counts.h>

struct stat_options {
	struct counting_options counting;
	char **command;	    /* NULL if there is none */
	const char *output; /* NULL: standard output */
	counts_writer *write;
	bool shows_domains;
	uint64_t duration;
	uint64_t interval;
};

void stat_options_deinit(struct stat_options *options);

/* Options name files, so call this before reading them: an ordinary user's extra reach goes. */
MUST_CHECK struct error *stat_limit_privileges(void);

/* For an option that says what to count. list is of processes, threads or CPUs, or NULL. */
MUST_CHECK struct error *stat_choose_scope(struct stat_options *options, enum count_scope scope,
					   const char *list);

/* Returns the exit status. */
int stat_run(struct stat_options *options);
