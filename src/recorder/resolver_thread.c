/* Hands messages to the resolver's thread in batches, as a lock for each would cost too much. */
#include "resolver_thread.h"

#include <xprof/stream/feed.h>

#define BATCH_BYTES (256U << 10)

static struct error *resolve_batch(const struct resolver_thread *thread, const struct buffer *batch)
{
	const struct message *message = NULL;

	for (size_t at = 0; at < batch->len;) {
		message = (const void *)(batch->data + at);
		at += message->size;
		if (at < batch->len)
			resolver_expect(thread->resolver, (const void *)(batch->data + at));
		TRY(resolver_handle(thread->resolver, message));
		if (message->type == MESSAGE_NOTE) {
			const struct note note = note_from_message(message);

			thread->tell_user(note_format(&note).text);
		}
	}
	if (message && message->type != MESSAGE_END)
		resolver_tick(thread->resolver, message->time);
	return NULL;
}

/* After an error it only lets the batches go by. */
static void *resolve_batches(void *context)
{
	struct resolver_thread *thread = context;
	bool has_failed = false;

	pthread_mutex_lock(&thread->lock);
	while (thread->resolved < thread->filled || !thread->is_ending) {
		if (thread->resolved == thread->filled) {
			pthread_cond_wait(&thread->changed, &thread->lock);
			continue;
		}

		struct buffer *batch = &thread->batches[thread->resolved % RESOLVER_BATCHES];

		pthread_mutex_unlock(&thread->lock);

		struct error *error = has_failed ? NULL : resolve_batch(thread, batch);

		has_failed |= error != NULL;
		batch->len = 0;
		pthread_mutex_lock(&thread->lock);
		error_keep_first(&thread->error, error);
		thread->resolved++;
		pthread_cond_signal(&thread->changed);
	}
	pthread_mutex_unlock(&thread->lock);
	return NULL;
}

struct error *resolver_thread_start(struct resolver_thread *thread, struct resolver *resolver,
				    void (*tell_user)(const char *line))
{
	*thread = (struct resolver_thread){ .resolver = resolver,
					    .tell_user = tell_user,
					    .lock = PTHREAD_MUTEX_INITIALIZER,
					    .changed = PTHREAD_COND_INITIALIZER };

	int errnum = pthread_create(&thread->id, NULL, resolve_batches, thread);

	thread->is_running = !errnum;
	return errnum ? error_system(errnum, "cannot start a thread") : NULL;
}

struct error *resolver_thread_send(void *context, const struct message *message)
{
	struct resolver_thread *thread = context;
	struct buffer *messages = &thread->batches[thread->filled % RESOLVER_BATCHES];

	buffer_append(messages, message, message->size);
	TRY_ALLOC(!messages->failed);
	if (messages->len < BATCH_BYTES)
		return NULL;

	pthread_mutex_lock(&thread->lock);
	thread->filled++;
	pthread_cond_signal(&thread->changed);
	while (thread->filled - thread->resolved == RESOLVER_BATCHES)
		pthread_cond_wait(&thread->changed, &thread->lock);

	struct error *error = TAKE(thread->error);

	pthread_mutex_unlock(&thread->lock);
	return error;
}

struct error *resolver_thread_finish(struct resolver_thread *thread)
{
	if (!thread->is_running)
		return NULL;
	pthread_mutex_lock(&thread->lock);
	thread->filled++;
	thread->is_ending = true;
	pthread_cond_signal(&thread->changed);
	pthread_mutex_unlock(&thread->lock);
	pthread_join(thread->id, NULL);
	thread->is_running = false;
	for (size_t i = 0; i < RESOLVER_BATCHES; i++)
		buffer_deinit(&thread->batches[i]);
	return TAKE(thread->error);
}
