/* A private folder for recordings that last no longer than one subcommand. */
#pragma once

#include <xprof/base/error.h>

struct scratch {
	char *path;
	int fd;
};

/* All zeroes needs no deinit, but allows it. */
MUST_CHECK struct error *scratch_init(struct scratch *scratch);

/* Deletes it, and the files in it. */
void scratch_deinit(struct scratch *scratch);
