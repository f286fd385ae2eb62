/* Puts messages in time order. perf writes each CPU's records in turn, a round at a time. */
#pragma once

#include <xprof/base/buffer.h>
#include <xprof/base/error.h>
#include <xprof/stream/message.h>

struct queued {
	uint64_t time;
	size_t offset;
};

/* All zeroes is an empty one. */
struct queue {
	struct buffer messages, spare;
	VEC(struct queued) order;
	uint64_t latest, last_added;
	uint64_t earliest; /* but for 0, which is the time of what was there before the recording */
};

typedef struct error *message_handler(void *context, struct message *message);

/* Room to build a message in, or NULL. queue_commit takes it, by its header. */
void *queue_room(struct queue *queue, size_t size);
MUST_CHECK struct error *queue_commit(struct queue *queue);

/* Sets the size. The text may be NULL. */
MUST_CHECK struct error *queue_add(struct queue *queue, const struct message *message, size_t size,
				   const char *text);

/* Hands over the messages up to that time. Those of one time keep their order. */
MUST_CHECK struct error *queue_flush(struct queue *queue, uint64_t limit, message_handler *handle,
				     void *context);
void queue_deinit(struct queue *queue);
