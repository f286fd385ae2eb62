/* A perf.data as a source: it gives the messages that a live source would have sent. */
#pragma once

#include <xprof/base/error.h>
#include <xprof/stream/origin.h>

struct importer;

/* Borrows a file, or a pipe with perf's pipe format, and reads all that perf says up front. */
MUST_CHECK struct error *importer_open(int fd, struct importer **out);
void importer_destroy(struct importer *importer);
DEFINE_CLEANUP(importer)

/* What is known once it is open. The first two last as long as the importer. */
const struct machine_def *importer_machine(const struct importer *importer);
const struct origin *importer_origin(const struct importer *importer);

/* Whether its stacks need the programs' unwind tables. */
bool importer_needs_tables(const struct importer *importer);

/* The message lasts for the call, but stack bytes that it borrows last as long as the importer. */
typedef struct error *message_sink(void *context, const struct message *message);

/* Sends all messages in time order, from MESSAGE_ORIGIN to MESSAGE_END, unless the sink fails. */
MUST_CHECK struct error *importer_run(struct importer *importer, message_sink *sink, void *context);

/* The time of the latest message. */
uint64_t importer_end_time(const struct importer *importer);
