/*
 * Runs a resolver on a thread, while the next messages are being read. Unlike a live source, the
 * sender waits as long as it takes, so nothing is lost.
 */
#pragma once

#include <pthread.h>

#include <xprof/base/buffer.h>
#include <xprof/symbolize/resolver.h>

#define RESOLVER_BATCHES 4

struct resolver_thread {
	struct resolver *resolver;
	void (*tell_user)(const char *line); /* of each note */
	pthread_t id;
	bool is_running;
	struct buffer batches[RESOLVER_BATCHES]; /* of messages */

	pthread_mutex_t lock; /* for the rest */
	pthread_cond_t changed;
	size_t filled, resolved; /* counts of batches */
	bool is_ending;
	struct error *error;
};

/* The resolver is the thread's until resolver_thread_finish. */
MUST_CHECK struct error *resolver_thread_start(struct resolver_thread *thread,
					       struct resolver *resolver,
					       void (*tell_user)(const char *line));

/* A message_sink that copies the message. An error may be that of an earlier one. */
MUST_CHECK struct error *resolver_thread_send(void *context, const struct message *message);

/* Waits for all to be resolved, and frees the rest. It may be called again, or without a start. */
MUST_CHECK struct error *resolver_thread_finish(struct resolver_thread *thread);
