#include "handover.h"

#define BATCH_BYTES (256U << 10)

static struct error *resolve_batch(struct resolver *resolver, const struct handover_batch *batch)
{
	for (size_t at = 0; at < batch->messages.len;) {
		const struct message *message = (const void *)(batch->messages.data + at);

		at += message->size;
		if (at < batch->messages.len)
			resolver_expect(resolver, (const void *)(batch->messages.data + at));
		TRY(resolver_handle(resolver, message));
	}
	if (batch->tick)
		resolver_tick(resolver, batch->tick);
	return NULL;
}

/* After an error it only lets the batches go by. */
static void *resolve_batches(void *context)
{
	struct handover *handover = context;
	bool has_failed = false;

	pthread_mutex_lock(&handover->lock);
	while (handover->resolved < handover->filled || !handover->is_ending) {
		if (handover->resolved == handover->filled) {
			pthread_cond_wait(&handover->changed, &handover->lock);
			continue;
		}

		struct handover_batch *batch =
			&handover->batches[handover->resolved % HANDOVER_BATCHES];

		pthread_mutex_unlock(&handover->lock);

		struct error *error = has_failed ? NULL : resolve_batch(handover->resolver, batch);

		has_failed |= error != NULL;
		batch->messages.len = batch->tick = 0;
		pthread_mutex_lock(&handover->lock);
		error_keep_first(&handover->error, error);
		handover->resolved++;
		pthread_cond_signal(&handover->changed);
	}
	pthread_mutex_unlock(&handover->lock);
	return NULL;
}

struct error *handover_start(struct handover *handover, struct resolver *resolver)
{
	*handover = (struct handover){ .resolver = resolver,
				       .lock = PTHREAD_MUTEX_INITIALIZER,
				       .changed = PTHREAD_COND_INITIALIZER };

	int errnum = pthread_create(&handover->thread, NULL, resolve_batches, handover);

	handover->is_running = !errnum;
	return errnum ? error_system(errnum, "cannot start a thread") : NULL;
}

static struct handover_batch *open_batch(struct handover *handover)
{
	return &handover->batches[handover->filled % HANDOVER_BATCHES];
}

struct error *handover_add(struct handover *handover, const struct message *message)
{
	struct buffer *messages = &open_batch(handover)->messages;

	buffer_append(messages, message, message->size);
	TRY_ALLOC(!messages->failed);
	if (messages->len < BATCH_BYTES)
		return NULL;

	pthread_mutex_lock(&handover->lock);
	handover->filled++;
	pthread_cond_signal(&handover->changed);
	while (handover->filled - handover->resolved == HANDOVER_BATCHES)
		pthread_cond_wait(&handover->changed, &handover->lock);

	struct error *error = TAKE(handover->error);

	pthread_mutex_unlock(&handover->lock);
	return error;
}

void handover_tick(struct handover *handover, uint64_t time)
{
	open_batch(handover)->tick = time;
}

struct error *handover_finish(struct handover *handover)
{
	if (!handover->is_running)
		return NULL;
	pthread_mutex_lock(&handover->lock);
	handover->filled++;
	handover->is_ending = true;
	pthread_cond_signal(&handover->changed);
	pthread_mutex_unlock(&handover->lock);
	pthread_join(handover->thread, NULL);
	handover->is_running = false;
	for (size_t i = 0; i < HANDOVER_BATCHES; i++)
		buffer_deinit(&handover->batches[i].messages);
	return TAKE(handover->error);
}
