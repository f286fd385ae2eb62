/* Builds the xprof record that opcontrol or operf stands for. */
#pragma once

#include <xprof/report/oprofile.h>

#include "record/options.h"

/* Keeps a NULL after the last. Failure shows when they are parsed. All zeroes is an empty one. */
struct words {
	string_vec list;
	bool failed;
};

PRINTF(2) void words_add(struct words *words, const char *format, ...);
void words_deinit(struct words *words);

/* The words, which start with "record", must outlive the options. Completes the setup. */
MUST_CHECK struct error *recording_prepare(const struct words *words, struct op_setup setup,
					   struct record_options *options);
