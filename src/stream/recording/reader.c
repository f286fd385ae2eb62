/* Reads a recording part by part: first its definitions, then its samples in batches. */
#include <xprof/stream/reader.h>

#include <stdio.h>

#include "chunk_reader.h"
#include "definitions.h"

struct reader {
	char *path;
	char copy[32]; /* the path of what is read in its place, or "" */
	struct chunk_reader chunks;
	struct damage damage;
	struct chunk lookahead; /* the first chunk of the next part */
	bool has_lookahead;
	bool started;

	struct definitions defs;
	VEC(struct chunk) index; /* the chunks of this part */
	size_t next_in_index;
	uint64_t samples_in_part; /* as its end says */
	uint64_t next_sample;
	uint32_t ending;
	struct batch batch;
	struct arena batch_arena; /* for what its events point to */
};

typedef struct error *record_handler(struct reader *reader, uint64_t type, struct cursor *body);

static struct error *in_file(const struct reader *reader, struct error *error)
{
	return error ? error_wrap(error, "%s", reader->path) : NULL;
}

static struct error *open_as(const char *path, const char *name, struct reader **out)
{
	CLEANUP(reader_destroyp) struct reader *reader = calloc(1, sizeof(*reader));

	TRY_ALLOC(reader);
	reader->chunks.fd = -1;
	reader->path = strdup(name);
	TRY_ALLOC(reader->path);
	TRY(in_file(reader, chunk_reader_init(&reader->chunks, path, &reader->damage)));
	*out = TAKE(reader);
	return NULL;
}

struct error *reader_open(const char *path, struct reader **out)
{
	return open_as(path, path, out);
}

struct error *reader_open_copy(const char *name, int copy, bool stays_open, struct reader **out)
{
	char path[sizeof((*out)->copy)];

	snprintf(path, sizeof(path), "/proc/self/fd/%d", copy);
	TRY(open_as(path, name, out));
	if (stays_open)
		memcpy((*out)->copy, path, sizeof(path));
	return NULL;
}

void reader_destroy(struct reader *reader)
{
	if (!reader)
		return;
	free(reader->path);
	chunk_reader_deinit(&reader->chunks);
	definitions_deinit(&reader->defs);
	vec_deinit(&reader->index);
	vec_deinit(&reader->batch.samples);
	vec_deinit(&reader->batch.losses);
	vec_deinit(&reader->batch.vcpu_times);
	vec_deinit(&reader->batch.domain_events);
	arena_deinit(&reader->batch_arena);
	free(reader);
}

static struct error *read_records(struct reader *reader, const struct chunk *chunk,
				  record_handler *handle)
{
	struct cursor payload;
	bool malformed = false;

	TRY(chunk_load(&reader->chunks, chunk, &payload));
	while (payload.left) {
		uint64_t type = cursor_varint(&payload);
		struct cursor body = cursor_slice(&payload, cursor_varint(&payload));

		TRY(handle(reader, type, &body));
		malformed |= body.failed;
	}
	if (malformed || payload.failed) {
		reader->damage.places++;
		reader->damage.bytes += chunk->header.stored_size;
	}
	return NULL;
}

static struct error *handle_definition(struct reader *reader, uint64_t type, struct cursor *body)
{
	return definitions_add(&reader->defs, type, body);
}

static struct error *handle_end(struct reader *reader, uint64_t type, struct cursor *body)
{
	if (type != RECORD_END)
		return NULL;

	uint64_t time = cursor_varint(body);
	uint64_t samples = cursor_varint(body);
	uint32_t ending = cursor_bounded(body, UINT32_MAX);

	if (!body->failed) {
		reader->defs.part.end_time = time;
		reader->samples_in_part = samples;
		reader->ending = ending;
	}
	return NULL;
}

static struct error *read_all(struct reader *reader, enum chunk_kind kind, record_handler *handle)
{
	vec_each(chunk, &reader->index)
		if (chunk->header.kind == kind)
			TRY(read_records(reader, chunk, handle));
	return NULL;
}

static bool continues_recording(const struct reader *reader)
{
	return reader->has_lookahead &&
	       reader->lookahead.header.recording_id == reader->defs.part.recording_id;
}

static struct error *load_part(struct reader *reader)
{
	uint32_t number = reader->lookahead.header.part;

	TRY(definitions_reset(&reader->defs));
	reader->defs.part.file = *reader->copy ? reader->copy : reader->path;
	reader->defs.part.recording_id = reader->lookahead.header.recording_id;
	reader->index.len = reader->next_in_index = 0;
	reader->samples_in_part = reader->next_sample = 0;
	reader->ending = ENDING_INTERRUPTED;
	while (continues_recording(reader) && reader->lookahead.header.part == number) {
		TRY_ALLOC(vec_push(&reader->index, reader->lookahead));
		TRY(chunk_next(&reader->chunks, &reader->lookahead, &reader->has_lookahead));
	}

	TRY(read_all(reader, CHUNK_DEFINITIONS, handle_definition));
	if (reader->damage.places)
		TRY(read_all(reader, CHUNK_COPY, handle_definition));
	TRY(read_all(reader, CHUNK_END, handle_end));
	if (!continues_recording(reader) && reader->ending != ENDING_FINISHED)
		reader->damage.unfinished = true;
	return definitions_link(&reader->defs);
}

static struct error *next_part(struct reader *reader, struct part **out)
{
	*out = NULL;
	if (!reader->started) {
		reader->started = true;
		TRY(chunk_next(&reader->chunks, &reader->lookahead, &reader->has_lookahead));
		if (!reader->has_lookahead)
			return error_new(
				"the recording is damaged or cut short before any of its data");
	}
	if (reader->has_lookahead) {
		TRY(load_part(reader));
		*out = &reader->defs.part;
	}
	return NULL;
}

struct error *reader_next_part(struct reader *reader, struct part **out)
{
	return in_file(reader, next_part(reader, out));
}

/* Samples are numbered, so that those in damaged chunks can be counted. */
static void skip_to_sample(struct reader *reader, uint64_t number)
{
	if (number <= reader->next_sample)
		return;
	reader->damage.samples =
		saturating_add(reader->damage.samples, number - reader->next_sample);
	reader->damage.places += !reader->damage.places;
	reader->next_sample = number;
}

/* For a column whose values nearly always take one byte, as contexts and weights do. */
static inline uint64_t small_varint(struct cursor *column)
{
	if (!column->left || *column->at >= 0x80)
		return cursor_varint(column);
	column->left--;
	return *column->at++;
}

static struct error *add_samples(struct reader *reader, struct cursor *body)
{
	const struct part *part = &reader->defs.part;
	struct batch *batch = &reader->batch;
	uint64_t first = cursor_varint(body);
	uint32_t count = cursor_bounded(body, MAX_CHUNK_ENTRIES - (uint32_t)batch->samples.len);
	uint64_t sizes[4];

	for (size_t i = 0; i < ARRAY_LEN(sizes); i++)
		sizes[i] = cursor_varint(body);

	struct cursor times = cursor_slice(body, sizes[0]);
	struct cursor contexts = cursor_slice(body, sizes[1]);
	struct cursor stacks = cursor_slice(body, sizes[2]);
	struct cursor weights = cursor_slice(body, sizes[3]);
	size_t whole_stacks = reader->defs.whole_stacks;
	size_t kept = batch->samples.len;
	uint64_t time_us = 0;

	if (body->failed || count > times.left) {
		cursor_fail(body);
		return NULL;
	}
	TRY_ALLOC(vec_reserve(&batch->samples, kept + count));
	for (uint32_t i = 0; i < count; i++) {
		uint64_t context = small_varint(&contexts);
		uint64_t stack = cursor_varint(&stacks);
		uint64_t extra_weight = zigzag_decode(small_varint(&weights));

		time_us += zigzag_decode(cursor_varint(&times));
		if (!IS_DEFINED(part->contexts, context, source) ||
		    (stack - 1 >= whole_stacks - 1 && !IS_DEFINED(part->stacks, stack, frame)))
			continue;
		batch->samples.data[kept++] = (struct sample){
			.time = time_us * NS_PER_US,
			.weight = part->sources.data[part->contexts.data[context].source].period +
				  extra_weight,
			.context = (uint32_t)context,
			.stack = (uint32_t)stack,
		};
	}
	if (times.failed || contexts.failed || stacks.failed || weights.failed) {
		cursor_fail(body);
		return NULL;
	}

	skip_to_sample(reader, first);
	reader->next_sample += kept - batch->samples.len;
	skip_to_sample(reader, first + count);
	batch->samples.len = kept;
	return NULL;
}

static struct error *add_loss(struct reader *reader, struct cursor *body)
{
	const struct part *part = &reader->defs.part;
	struct loss loss;

	loss.time = cursor_varint(body);
	loss.source = cursor_bounded(body, UINT32_MAX);
	loss.domain = cursor_bounded(body, UINT32_MAX);
	loss.kind = cursor_bounded(body, UINT32_MAX);
	loss.count = cursor_varint(body);
	loss.ns = cursor_varint(body);
	loss.reason = get_added_field(body);
	if (!IS_DEFINED(part->sources, loss.source, name) ||
	    !IS_DEFINED(part->domains, loss.domain, name))
		cursor_fail(body);
	if (!body->failed)
		TRY_ALLOC(vec_push(&reader->batch.losses, loss));
	return NULL;
}

static struct error *add_vcpu_time(struct reader *reader, struct cursor *body)
{
	struct vcpu_time time;

	time.time = cursor_varint(body);
	time.domain = cursor_bounded(body, UINT32_MAX);
	time.vcpu = cursor_bounded(body, UINT32_MAX);
	time.running_ns = cursor_varint(body);
	time.waiting_ns = cursor_varint(body);
	time.blocked_ns = cursor_varint(body);

	uint64_t flags = cursor_varint(body);

	time.traced = flags & VCPU_TIME_TRACED;
	time.clock_stepped_back = flags & VCPU_TIME_CLOCK_STEPPED_BACK;
	if (!IS_DEFINED(reader->defs.part.domains, time.domain, name))
		cursor_fail(body);
	if (!body->failed)
		TRY_ALLOC(vec_push(&reader->batch.vcpu_times, time));
	return NULL;
}

static struct error *add_domain_event(struct reader *reader, uint32_t kind, struct cursor *body)
{
	struct domain_event event = { .kind = kind };

	event.time = cursor_varint(body);
	event.domain = cursor_bounded(body, UINT32_MAX);
	TRY_ALLOC(domain_event_decode(body, &reader->batch_arena, &event));
	if (!IS_DEFINED(reader->defs.part.domains, event.domain, name))
		cursor_fail(body);
	if (!body->failed)
		TRY_ALLOC(vec_push(&reader->batch.domain_events, event));
	return NULL;
}

static void add_damage(struct damage *damage, struct cursor *body)
{
	uint64_t places = cursor_varint(body);
	uint64_t bytes = cursor_varint(body);
	uint64_t samples = cursor_varint(body);

	if (body->failed)
		return;
	/* Bounded, since places are counted on from here. */
	damage->places += MIN(places, UINT32_MAX);
	damage->bytes = saturating_add(damage->bytes, bytes);
	damage->samples = saturating_add(damage->samples, samples);
}

static struct error *handle_data(struct reader *reader, uint64_t type, struct cursor *body)
{
	switch (type) {
	case RECORD_SAMPLES:
		return add_samples(reader, body);
	case RECORD_LOSS:
		return add_loss(reader, body);
	case RECORD_VCPU_TIME:
		return add_vcpu_time(reader, body);
	case DOMAIN_EVENT_WAIT:
	case DOMAIN_EVENT_WAKEUPS:
	case DOMAIN_EVENT_SETTINGS:
	case DOMAIN_EVENT_LIFECYCLE:
	case DOMAIN_EVENT_SERVICE:
		return add_domain_event(reader, (uint32_t)type, body);
	case RECORD_DAMAGE:
		add_damage(&reader->damage, body);
		return NULL;
	default:
		return NULL;
	}
}

struct error *reader_next_batch(struct reader *reader, const struct batch **out)
{
	struct batch *batch = &reader->batch;

	batch->samples.len = batch->losses.len = batch->vcpu_times.len = 0;
	batch->domain_events.len = 0;
	arena_deinit(&reader->batch_arena);
	while (reader->next_in_index < reader->index.len) {
		const struct chunk *chunk = &reader->index.data[reader->next_in_index++];

		if (chunk->header.kind == CHUNK_DATA) {
			*out = batch;
			return in_file(reader, read_records(reader, chunk, handle_data));
		}
	}
	skip_to_sample(reader, reader->samples_in_part);
	*out = NULL;
	return NULL;
}

const struct damage *reader_damage(const struct reader *reader)
{
	return &reader->damage;
}
