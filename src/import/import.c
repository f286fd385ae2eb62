/* Reads a perf.data a round at a time, and sends its messages in time order. */
#include "importer.h"

#include <xprof/stream/feed.h>

/* A file without rounds is sorted in pieces of this size. */
#define QUEUE_MAX_BYTES (256U << 20)
#define PREFETCH_BYTES 1024

/* Events without samples get their tables too, so that none seems to have been left out. */
static struct error *announce_events(struct importer *importer)
{
	vec_each(event, &importer->file.header.events)
		if (event->attr.type != PERF_TYPE_SOFTWARE ||
		    event->attr.config != PERF_COUNT_SW_DUMMY)
			TRY(importer_announce(importer, event));
	return NULL;
}

/*
 * Reads until more messages are settled. When a round ends, nothing is still to come that is older
 * than the round before it.
 */
static struct error *read_round(struct importer *importer)
{
	struct perf_event_header record;
	struct cursor body;

	importer->settled = UINT64_MAX;
	while (importer->queue.messages.len <= QUEUE_MAX_BYTES) {
		TRY(perf_file_next(&importer->file, &record, &body));
		if (!record.size) {
			importer->is_all_read = true;
			return announce_events(importer);
		}
		if (record.type == PERF_RECORD_FINISHED_ROUND) {
			const uint64_t earlier = importer->round_end;

			importer->round_end = importer->queue.latest;
			if (!earlier)
				continue;
			importer->settled = earlier;
			break;
		}
		if (record.type == PERF_RECORD_SAMPLE && !importer->source_names.keys.len)
			TRY(announce_events(importer));
		if (!importer->has_stack_copies)
			perf_file_release(&importer->file, body.at);
		TRY(importer_translate(importer, &record, body));
	}
	return NULL;
}

struct error *importer_open(int fd, struct importer **out)
{
	CLEANUP(importer_destroyp) struct importer *importer = calloc(1, sizeof(*importer));

	TRY_ALLOC(importer);
	TRY(perf_file_init(&importer->file, fd));
	TRY(read_round(importer));
	if (!importer->file.header.events.len)
		return error_new("it describes no event, so it is empty or cut short");
	importer_describe(importer);
	*out = TAKE(importer);
	return NULL;
}

void importer_destroy(struct importer *importer)
{
	if (!importer)
		return;
	intern_deinit(&importer->source_names);
	count_history_deinit(&importer->counts);
	queue_deinit(&importer->queue);
	perf_file_deinit(&importer->file);
	free(importer);
}

const struct machine_def *importer_machine(const struct importer *importer)
{
	return &importer->machine;
}

const struct origin *importer_origin(const struct importer *importer)
{
	return &importer->origin;
}

bool importer_needs_tables(const struct importer *importer)
{
	return importer->has_stack_copies || importer->has_links;
}

uint64_t importer_end_time(const struct importer *importer)
{
	return importer->queue.latest;
}

static struct error *send_mark(const struct importer *importer, enum message_type type,
			       uint64_t time)
{
	return importer->sink(importer->context,
			      &(struct message){ type, sizeof(struct message), time });
}

static struct error *introduce(const struct importer *importer)
{
	struct origin_message origin = { { MESSAGE_ORIGIN, sizeof(origin), 0 }, importer->origin };
	struct domain_message host = { .header = { MESSAGE_DOMAIN, sizeof(host), 0 } };

	SET_TEXT(host.name, importer->machine.host);
	TRY(importer->sink(importer->context, &origin.header));
	return importer->sink(importer->context, &host.header);
}

/* As late as can be, since checking a vmlinux reads kallsyms, which names the modules too. */
static struct error *prepare(struct importer *importer)
{
	if (importer->is_prepared)
		return NULL;
	importer->is_prepared = true;
	return send_mark(importer, MESSAGE_PREPARE, 0);
}

static void complete_mapping(const struct importer *importer, struct mapping_message *mapping)
{
	if (!mapping->build_id.size)
		mapping->build_id = perf_header_build_id(&importer->file.header, mapping->path);
	if (importer->origin.when == ORIGIN_OTHER_BOOT)
		mapping->device = mapping->inode = 0;
}

static void complete_sample(struct importer *importer, struct sample_message *sample)
{
	const struct stack_copy *copy = sample_stack_copy(sample);

	if (importer->in_namespace && !sample->pid && sample->mode == MODE_KERNEL)
		sample->flags |= SAMPLE_OUTSIDE_NAMESPACE;
	if (!copy || !copy->borrowed)
		return;
	perf_file_release(&importer->file, copy->borrowed);

	/* The unwinder would wait for memory at each frame, and this thread has time to spare. */
	for (size_t at = 0; at < MIN(copy->ranges[STACK_OF_PROGRAM].size, PREFETCH_BYTES);
	     at += CACHE_LINE_BYTES)
		__builtin_prefetch(copy->borrowed + at, 0, 1);
}

/* A message is completed here, and not as it is read, so that all of its round has been seen. */
static struct error *send_queued(void *context, struct message *message)
{
	struct importer *importer = context;

	message->time = message->time ?: importer->queue.earliest;
	if (message->type == MESSAGE_MAPPING)
		complete_mapping(importer, (struct mapping_message *)message);
	if (message->type == MESSAGE_SAMPLE) {
		TRY(prepare(importer));
		complete_sample(importer, (struct sample_message *)message);
	}
	return importer->sink(importer->context, message);
}

static struct error *send_note(const struct importer *importer, const struct note *note)
{
	AUTO_BUFFER struct buffer message = { 0 };

	note_to_message(note, importer->queue.latest, &message);
	TRY_ALLOC(!message.failed);
	return importer->sink(importer->context, (const struct message *)message.data);
}

static struct error *send_notes(const struct importer *importer)
{
	if (importer->file.why_incomplete)
		TRY(send_note(importer, NOTE(importer->file.why_incomplete)));
	if (importer->unreadable)
		TRY(send_note(importer,
			      NOTE(NOTE_PERF_DATA_MALFORMED, .number = importer->unreadable)));
	if (importer->machine.flags & MACHINE_START_ESTIMATED)
		TRY(send_note(importer, NOTE(NOTE_PERF_DATA_NO_CLOCK)));
	vec_each(event, &importer->file.header.events) {
		const struct perf_event_attr *attr = &event->attr;

		if (attr->sample_type & PERF_SAMPLE_BRANCH_STACK)
			return send_note(importer, NOTE(NOTE_PERF_DATA_BRANCH_STACKS));
		if (attr->sample_type & PERF_SAMPLE_READ && !(attr->read_format & PERF_FORMAT_ID))
			return send_note(importer, NOTE(NOTE_PERF_DATA_COUNTS));
	}
	return NULL;
}

struct error *importer_run(struct importer *importer, message_sink *sink, void *context)
{
	importer->sink = sink;
	importer->context = context;
	TRY(introduce(importer));
	while (!importer->is_all_read) {
		TRY(queue_flush(&importer->queue, importer->settled, send_queued, importer));
		TRY(read_round(importer));
	}
	TRY(queue_flush(&importer->queue, UINT64_MAX, send_queued, importer));
	TRY(prepare(importer));
	TRY(send_notes(importer));
	return send_mark(importer, MESSAGE_END, importer->queue.latest);
}
