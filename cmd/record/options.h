/* The command line of xprof record. */
#pragma once

#include <xprof/base/buffer.h>
#include <xprof/collector/collector.h>
#include <xprof/symbolize/image_options.h>
#include <xprof/xen/xen.h>

struct record_options {
	bool wants_help;
	const char *output;
	uint64_t duration;
	uint64_t rotation; /* 0: one file */
	uint64_t keep_bytes, keep_ns;
	bool keep_time_ends_in_m;
	const char *hook;
	uint64_t interval; /* top's */
	bool is_service;
	bool is_quiet; /* it says nothing of its start and end */
	bool frame_pointers_only;
	event_vec events; /* as asked for; shared out between perf and xenoprof later */
	struct perf_options perf;
	struct xen_options xen;
	struct buffer passive_domains; /* the lists, joined */
	struct image_options images;
	string_vec only_images; /* opcontrol's --image; with none, every sample is taken */
	unsigned int separate;	/* and its --separate */
	char **command;		/* NULL if there is none */
	struct buffer command_line;
};

MUST_CHECK struct error *record_options_parse(int argc, char **argv,
					      struct record_options *options);

/* Its two halves, for a subcommand that has defaults of its own. */
MUST_CHECK struct error *record_options_read(int argc, char **argv, struct record_options *options);
MUST_CHECK struct error *record_options_settle(struct record_options *options);

void record_options_deinit(struct record_options *options);
void record_print_help(void);

/* Takes what the options hold, and returns the exit status. */
int record_run(struct record_options *options);

/* Undoes what killed recorders have left in Xen, and says so. */
MUST_CHECK struct error *record_put_xen_back(void);
