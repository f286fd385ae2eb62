/* The state of an import, which import.c, origin.c and translate.c share. */
#pragma once

#include <xprof/import/import.h>

#include "counts.h"
#include "perf_file.h"
#include "queue.h"

struct importer {
	struct perf_file file;
	struct queue queue;
	uint64_t round_end; /* the latest time in the rounds that are complete */
	uint64_t settled;   /* no message that is still to be read is older */
	bool is_all_read;

	struct machine_def machine;
	struct origin origin;
	struct intern source_names;
	struct count_history counts;
	uint64_t unreadable; /* records that were malformed, or of no known event */
	bool has_stack_copies;
	bool has_links;	   /* with chains of addresses, the programs' link registers */
	bool in_namespace; /* perf ran in a pid namespace, as a program had the pid 0 */

	message_sink *sink;
	void *context;
	bool is_prepared; /* MESSAGE_PREPARE has been sent */
};

/* translate.c: queues the messages that a record of the kernel's stands for. */
MUST_CHECK struct error *importer_translate(struct importer *importer,
					    const struct perf_event_header *as_read,
					    struct cursor body);

/* Queues an event's source, unless it has one. */
MUST_CHECK struct error *importer_announce(struct importer *importer,
					   struct perf_file_event *event);

/* origin.c: true if the mapping is of the kernel itself, and so belongs to the origin. */
bool importer_take_kernel(struct importer *importer, const struct mapping_message *mapping);

/* Settles the machine and the origin, while the first messages are still in the queue. */
void importer_describe(struct importer *importer);
