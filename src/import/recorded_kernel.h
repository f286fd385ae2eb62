/*
 * The kernel that a perf.data was made on, as the system files that the resolver would read
 * there.
 */
#pragma once

#include <pthread.h>

#include <xprof/collector/collector.h>

#include "perf_header.h"

struct recorded_module {
	char name[64];
	uint64_t start, size;
};

/* All zeroes is one of which nothing is known. */
struct recorded_kernel {
	char anchor[32]; /* the symbol whose address perf noted */
	uint64_t anchor_address, end;
	struct build_id build_id;
	VEC(struct recorded_module) modules;

	/* This machine's kallsyms takes as long to read as many thousands of samples. */
	struct buffer own_symbols;
	pthread_t reader;
	bool is_reading, is_read;

	/* From recorded_kernel_close. */
	struct broker *broker;
	bool may_be_this_boot;
	long major_version;
};

bool is_kernel_mapping(const struct mapping_message *mapping);

/* Takes the mapping of the kernel or of a module. */
MUST_CHECK struct error *recorded_kernel_add(struct recorded_kernel *kernel,
					     const struct perf_header *header,
					     const struct mapping_message *mapping);

/*
 * Gives the broker the release. Later mappings are ignored, so another thread may make the offer.
 * may_be_this_boot stands in for a build id that perf left out.
 */
MUST_CHECK struct error *recorded_kernel_close(struct recorded_kernel *kernel,
					       const struct perf_header *header,
					       bool may_be_this_boot, struct broker *broker);

/*
 * Gives the broker a kallsyms and notes. They have this machine's symbols only if it runs that
 * build, and *has_names says so.
 */
MUST_CHECK struct error *recorded_kernel_offer(void *closed_kernel, bool *has_names);
void recorded_kernel_deinit(struct recorded_kernel *kernel);
