/*
 * The mapped ring that carries messages from the collector to the resolver. Create it, then fork:
 * each process uses its own copy of the structure, and one side's functions.
 */
#pragma once

#include <xprof/base/error.h>
#include <xprof/stream/message.h>

struct ring {
	struct ring_indexes *shared;
	uint8_t *data; /* mapped twice in a row, so that no message wraps */
	size_t size;
	uint64_t position; /* this side's own index, which it never reads back from shared memory */
	uint64_t origin;   /* a position that lies at the first byte */
	uint64_t seen;	   /* the other side's, when last looked at */

	/* The collector's. */
	bool is_held;
	size_t touched;		 /* how many bytes, from the first, take memory */
	size_t reach, old_reach; /* how many were used since the last review, and before it */
	uint64_t next_review;
};

/* size is a power of two, of at least a page. */
MUST_CHECK struct error *ring_init(struct ring *ring, size_t size);
void ring_deinit(struct ring *ring);

/* Room for size bytes, if that leaves spare more free; otherwise NULL. Never waits. */
void *ring_reserve(struct ring *ring, size_t size, size_t spare);
void ring_commit(struct ring *ring, size_t size);

/* Between these two, messages that are committed stay hidden, and may still be filled in. */
void ring_hold(struct ring *ring);
void ring_publish(struct ring *ring);

/* Gives back a little of the memory that a backlog took. Call it several times a second. */
void ring_trim(struct ring *ring, uint64_t now);

/* The oldest message, or NULL. It stays valid until ring_release. */
const struct message *ring_peek(struct ring *ring);
/* The message after one that is waiting, if it is known to be there already; or NULL. */
const struct message *ring_peek_next(const struct ring *ring, const struct message *message);
void ring_release(struct ring *ring, const struct message *message);
