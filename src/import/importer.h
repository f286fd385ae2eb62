#pragma once

#include <xprof/import/import.h>

#include "counts.h"
#include "handover.h"
#include "perf_file.h"
#include "queue.h"
#include "recorded_kernel.h"
#include "wall_time.h"

struct importer {
	const struct import_request *request;
	struct perf_file file;
	struct queue queue;
	struct recorded_kernel kernel;
	struct intern source_names;
	struct count_history counts;
	uint64_t unreadable; /* records that were malformed, or of no known event */
	bool has_stack_copies;
	bool in_namespace; /* perf ran in a pid namespace, as a program had the pid 0 */

	/* These exist from the first message on, when all that perf says up front is known. */
	struct machine_def machine;
	struct broker *broker;
	struct broker_link link;
	struct writer *writer;
	struct resolver *resolver;
	struct handover handover;
	struct wall_time time;
};

/* translate.c: queues the messages that a record of the kernel's stands for. */
MUST_CHECK struct error *importer_translate(struct importer *importer,
					    const struct perf_event_header *as_read,
					    struct cursor body);

/* Queues an event's source, unless it has one. */
MUST_CHECK struct error *importer_announce(struct importer *importer,
					   struct perf_file_event *event);
