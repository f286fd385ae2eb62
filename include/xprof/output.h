/*
 * The file of a new recording. It takes its name only when published, so that a recorder that
 * fails to start leaves everything as it was.
 */
#pragma once

#include <xprof/error.h>

struct output {
	int fd;
	const char *path;
	char *draft; /* its name until then, where the file system needs one */
	bool published;
};

/* The path must outlive it. Call deinit either way. A device or FIFO is written as it is. */
MUST_CHECK struct error *output_init(struct output *output, const char *path);

/* A file that has the name already becomes PATH.old. */
MUST_CHECK struct error *output_publish(struct output *output);

void output_deinit(struct output *output);
