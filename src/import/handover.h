/* Passes messages in batches to a thread that resolves them, while the next ones are being read. */
#pragma once

#include <pthread.h>

#include <xprof/base/buffer.h>
#include <xprof/symbolize/resolver.h>

#define HANDOVER_BATCHES 4

struct handover_batch {
	struct buffer messages;
	uint64_t tick; /* if not 0, no later message is older than this */
};

struct handover {
	struct resolver *resolver;
	pthread_t thread;
	bool is_running;
	struct handover_batch batches[HANDOVER_BATCHES];

	pthread_mutex_t lock; /* for the rest */
	pthread_cond_t changed;
	size_t filled, resolved; /* counts of batches */
	bool is_ending;
	struct error *error;
};

/* The resolver is the thread's until handover_finish. */
MUST_CHECK struct error *handover_start(struct handover *handover, struct resolver *resolver);

/* Copies the message. An error may be that of an earlier one. */
MUST_CHECK struct error *handover_add(struct handover *handover, const struct message *message);
void handover_tick(struct handover *handover, uint64_t time);

/* Waits for all to be resolved, and frees the rest. It may be called again, or without a start. */
MUST_CHECK struct error *handover_finish(struct handover *handover);
