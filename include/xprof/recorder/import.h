/* Makes a recording of a perf.data, through the same resolver as a live one. */
#pragma once

#include <xprof/symbolize/resolver.h>

struct import_options {
	const char *name; /* of the input, for errors */
	int input;	  /* a file, or a pipe with perf's pipe format */
	int output;
	const struct image_options *images;
	void (*tell_user)(const char *line);
};

MUST_CHECK struct error *recorder_import(const struct import_options *options,
					 struct resolver_totals *totals);
