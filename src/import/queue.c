/* Keeps messages end to end in a buffer, and sorts only their index. */
#include "queue.h"

#include <string.h>

void *queue_room(struct queue *queue, size_t size)
{
	return buffer_room(&queue->messages, size);
}

struct error *queue_commit(struct queue *queue)
{
	const struct message *message = (const void *)(queue->messages.data + queue->messages.len);

	TRY_ALLOC(vec_push(&queue->order, (struct queued){ message->time, queue->messages.len }));
	queue->messages.len += message->size;
	queue->last_added = message->time;
	queue->latest = MAX(queue->latest, message->time);
	if (message->time && (!queue->earliest || message->time < queue->earliest))
		queue->earliest = message->time;
	return NULL;
}

struct error *queue_add(struct queue *queue, const struct message *message, size_t size,
			const char *text)
{
	size_t text_size = text ? strlen(text) + 1 : 0;
	size_t whole = (size + text_size + 7) & ~(size_t)7;
	struct message *room = queue_room(queue, whole);

	TRY_ALLOC(room);
	memcpy(room, message, size);
	if (text)
		memcpy((char *)room + size, text, text_size);
	room->size = (uint32_t)whole;
	return queue_commit(queue);
}

static int compare_queued(const void *left, const void *right)
{
	const struct queued *a = left, *b = right;

	return COMPARE(a->time, b->time) ?: COMPARE(a->offset, b->offset);
}

static bool is_sorted(const struct queue *queue)
{
	for (size_t i = 1; i < queue->order.len; i++)
		if (queue->order.data[i - 1].time > queue->order.data[i].time)
			return false;
	return true;
}

struct error *queue_flush(struct queue *queue, uint64_t limit, message_handler *handle,
			  void *context)
{
	struct buffer old = queue->messages;
	struct error *error = NULL;
	size_t kept = 0;

	if (!is_sorted(queue))
		vec_sort(&queue->order, compare_queued);
	queue->messages = queue->spare;
	queue->messages.len = 0;
	queue->spare = old;
	vec_each(item, &queue->order) {
		struct message *message = (void *)(old.data + item->offset);

		if (item->time <= limit) {
			error = error ?: handle(context, message);
			continue;
		}
		queue->order.data[kept++] = (struct queued){ item->time, queue->messages.len };
		buffer_append(&queue->messages, message, message->size);
	}
	queue->order.len = queue->messages.failed ? 0 : kept;
	return error ?: queue->messages.failed ? error_no_memory() : NULL;
}

void queue_deinit(struct queue *queue)
{
	buffer_deinit(&queue->messages);
	buffer_deinit(&queue->spare);
	vec_deinit(&queue->order);
}
