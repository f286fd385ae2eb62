/* Puts the collector's messages into the ring, and counts what does not fit. */
#include <xprof/stream/feed.h>

#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>

#include <xprof/stream/domain_events.h>
#include <xprof/stream/domain_message.h>

#define PATIENCE_NS (30 * NS_PER_S)
#define LINE_BYTES 1024

/*
 * Samples give way first, then sideband records, whose loss costs names. The rest is for messages
 * that nothing can replace.
 */
#define SPARE_AFTER_SAMPLE(ring) ((ring)->size / 4)
#define SPARE_AFTER_SIDEBAND(ring) ((ring)->size / 16)
#define MAX_QUIET_BYTES(ring) ((ring)->size / 32)

void set_text(char *to, size_t size, const char *text)
{
	size_t length = strnlen(text, size - 1);

	memcpy(to, text, length);
	to[length] = '\0';
}

void feed_deinit(struct feed *feed)
{
	vec_deinit(&feed->losses);
	error_destroy(TAKE(feed->error));
}

static void ring_doorbell(struct feed *feed)
{
	if (feed->rung_at == feed->ring->position)
		return;
	feed->rung_at = feed->ring->position;
	feed->quiet_bytes = 0;
	send(feed->doorbell, "", 1, MSG_DONTWAIT | MSG_NOSIGNAL);
}

static void *wait_for_room(struct feed *feed, size_t size, size_t spare)
{
	struct pollfd hangup = { .fd = feed->doorbell };
	void *room = NULL;

	ring_doorbell(feed);
	for (uint64_t end = monotonic_ns() + PATIENCE_NS;
	     !room && monotonic_ns() < end && poll(&hangup, 1, 1) <= 0;)
		room = ring_reserve(feed->ring, size, spare);
	feed->patient = room != NULL;
	return room;
}

static void *reserve(struct feed *feed, size_t size, size_t spare)
{
	void *room = ring_reserve(feed->ring, size, spare);

	return room || !feed->patient ? room : wait_for_room(feed, size, spare);
}

/* Figures that the resolver only passes on are not worth waking it. */
static bool can_wait(uint32_t type)
{
	return type == MESSAGE_LOSS || type == MESSAGE_VCPU_TIME || type == MESSAGE_DOM0_TIME ||
	       type == MESSAGE_DOMAIN_EVENT;
}

static bool put(struct feed *feed, struct message header, const void *message, size_t size,
		const void *tail, size_t tail_size, size_t spare)
{
	header.size = (uint32_t)((size + tail_size + 7) & ~(size_t)7);

	uint8_t *room = reserve(feed, header.size, spare);

	if (!room)
		return false;
	memcpy(room, message, size);
	memcpy(room, &header, sizeof(header));
	if (tail_size)
		memcpy(room + size, tail, tail_size);
	(can_wait(header.type) ? feed_commit_quietly : feed_commit)(feed, header.size);
	return true;
}

bool feed_try(struct feed *feed, const void *message, size_t size, const char *text)
{
	return put(feed, *(const struct message *)message, message, size, text,
		   text ? strlen(text) + 1 : 0, SPARE_AFTER_SIDEBAND(feed->ring));
}

static bool put_event(struct feed *feed, const struct domain_event *event, size_t spare)
{
	const struct domain_event_message message = { { MESSAGE_DOMAIN_EVENT, 0, event->time },
						      event->domain,
						      event->kind };
	AUTO_BUFFER struct buffer fields = { 0 };

	domain_event_encode(event, &fields);
	return !fields.failed &&
	       put(feed, message.header, &message, sizeof(message), fields.data, fields.len, spare);
}

bool feed_try_domain_event(struct feed *feed, const struct domain_event *event)
{
	return put_event(feed, event, SPARE_AFTER_SIDEBAND(feed->ring));
}

static void fail_for_room(struct feed *feed)
{
	error_keep_first(&feed->error,
			 error_new("the resolver has stopped taking data; check the disk"));
}

void feed_send_domain_event(struct feed *feed, const struct domain_event *event)
{
	if (!put_event(feed, event, 0))
		fail_for_room(feed);
}

void feed_offer(struct feed *feed, const struct message *message)
{
	put(feed, *message, message, message->size, NULL, 0, 2 * SPARE_AFTER_SAMPLE(feed->ring));
}

void feed_send(struct feed *feed, enum message_type type, void *message, size_t size)
{
	struct message header = { .type = type, .time = monotonic_ns() };

	if (!put(feed, header, message, size, NULL, 0, 0))
		fail_for_room(feed);
}

void feed_mark(struct feed *feed, enum message_type type)
{
	struct message message = { 0 };

	feed_send(feed, type, &message, sizeof(message));
}

uint32_t feed_add_source(struct feed *feed, const struct source_def *source)
{
	struct source_message message = {
		.period = source->period,
		.drain_interval = source->drain_interval,
		.flags = source->flags,
		.stack_bytes = source->stack_bytes,
	};

	SET_TEXT(message.name, source->name);
	SET_TEXT(message.event, source->event);
	SET_TEXT(message.unit, source->unit);
	feed_send(feed, MESSAGE_SOURCE, &message, sizeof(message));
	return ++feed->sources;
}

uint32_t feed_add_domain(struct feed *feed, struct domain_message *domain)
{
	feed_send(feed, MESSAGE_DOMAIN, domain, sizeof(*domain));
	return ++feed->domains;
}

void feed_add_own_process(struct feed *feed, pid_t pid)
{
	struct task_message task = { .pid = (uint32_t)pid };

	if (feed->own_count < ARRAY_LEN(feed->own_pids))
		feed->own_pids[feed->own_count++] = task.pid;
	feed_send(feed, MESSAGE_OWN_PROCESS, &task, sizeof(task));
}

bool feed_is_own_process(const struct feed *feed, uint32_t pid)
{
	for (uint32_t i = 0; i < feed->own_count; i++)
		if (feed->own_pids[i] == pid)
			return true;
	return false;
}

void feed_sample(struct feed *feed, const struct sample_message *sample, const uint64_t *addresses)
{
	struct message header = { .type = MESSAGE_SAMPLE, .time = sample->header.time };
	size_t frames = (size_t)sample->inner_frames + sample->user_frames;

	if (!put(feed, header, sample, sizeof(*sample), addresses, frames * sizeof(*addresses),
		 SPARE_AFTER_SAMPLE(feed->ring)))
		feed_loss(feed, sample->source, sample->domain, LOSS_RING_FULL, 1, 0);
}

void *feed_reserve_sample(struct feed *feed, uint32_t source, uint32_t domain, size_t size)
{
	void *room = reserve(feed, size, SPARE_AFTER_SAMPLE(feed->ring));

	if (!room)
		feed_loss(feed, source, domain, LOSS_RING_FULL, 1, 0);
	return room;
}

void feed_commit(struct feed *feed, size_t size)
{
	ring_commit(feed->ring, size);
}

void feed_commit_quietly(struct feed *feed, size_t size)
{
	const bool was_rung = feed->rung_at == feed->ring->position;

	feed_commit(feed, size);
	feed->quiet_bytes += size;
	if (was_rung && feed->quiet_bytes < MAX_QUIET_BYTES(feed->ring))
		feed->rung_at = feed->ring->position;
}

void feed_add_loss(struct feed *feed, struct loss loss)
{
	if (!loss.count && !loss.ns)
		return;
	vec_each(unsent, &feed->losses) {
		if (unsent->source == loss.source && unsent->domain == loss.domain &&
		    unsent->kind == loss.kind && unsent->reason == loss.reason) {
			unsent->count += loss.count;
			unsent->ns += loss.ns;
			return;
		}
	}
	loss.time = monotonic_ns();
	if (!vec_push(&feed->losses, loss))
		error_keep_first(&feed->error, error_no_memory());
}

void feed_loss(struct feed *feed, uint32_t source, uint32_t domain, enum loss_kind kind,
	       uint64_t count, uint64_t ns)
{
	feed_add_loss(feed, (struct loss){ .source = source,
					   .domain = domain,
					   .kind = kind,
					   .count = count,
					   .ns = ns });
}

void feed_inform(struct feed *feed, const char *format, ...)
{
	char line[LINE_BYTES];
	va_list args;

	va_start(args, format);
	vsnprintf(line, sizeof(line), format, args);
	va_end(args);
	feed->tell_user(line);
}

void feed_note(struct feed *feed, const struct note *note)
{
	AUTO_BUFFER struct buffer message = { 0 };

	feed->tell_user(note_format(note).text);
	note_to_message(note, 0, &message);
	if (message.failed)
		error_keep_first(&feed->error, error_no_memory());
	else
		feed_send(feed, MESSAGE_NOTE, message.data, message.len);
}

void note_to_message(const struct note *note, uint64_t time, struct buffer *out)
{
	static const uint8_t padding[7];

	buffer_append(out, &(struct message){ .type = MESSAGE_NOTE, .time = time },
		      sizeof(struct message));
	note_pack(note, out);
	buffer_append(out, padding, -out->len % 8);
	if (!out->failed)
		((struct message *)(void *)out->data)->size = (uint32_t)out->len;
}

struct note note_from_message(const struct message *message)
{
	return note_unpack(message + 1);
}

void feed_flush(struct feed *feed)
{
	/*
	 * While samples do not fit, the counts only grow: sending each step would use up
	 * the rest.
	 */
	for (; feed->losses.len; feed->losses.len--) {
		const struct loss *loss = &feed->losses.data[feed->losses.len - 1];
		struct loss_message message = { { MESSAGE_LOSS, 0, loss->time }, *loss };

		if (!put(feed, message.header, &message, sizeof(message), NULL, 0,
			 SPARE_AFTER_SAMPLE(feed->ring)))
			break;
	}
	ring_doorbell(feed);
}
