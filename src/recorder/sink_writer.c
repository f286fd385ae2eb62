/* Passes messages to the resolver, ends segments, and counts what a full disk costs. */
#include "sink_writer.h"

#include <errno.h>
#include <inttypes.h>

#include <xprof/stream/domain_message.h>
#include <xprof/symbolize/peek.h>

#include "sink/sink.h"

#define FLUSH_INTERVAL (500 * NS_PER_MS)
#define SYNC_INTERVAL (10 * NS_PER_S)
#define RETRY_INTERVAL (2 * NS_PER_S)

static bool has_segments(const struct sink_writer *sink)
{
	return sink->options->sink.kind != SINK_FILE;
}

static struct error *ask_sink(const struct sink_writer *sink, enum segment_request type, int *fd)
{
	return broker_ask(&(struct broker_link){ .socket = sink->output },
			  &(struct request){ .type = type,
					     .address = sink->first,
					     .size = sink->last - sink->first },
			  fd);
}

static struct error *add_count(u64_vec *counts, size_t source, uint64_t count)
{
	TRY_ALLOC(source < counts->len || vec_resize(counts, source + 1));
	counts->data[source] += count;
	return NULL;
}

/* A FIFO or a device has nothing to sync. */
static struct error *sync_data(struct sink_writer *sink)
{
	sink->synced = true;
	sink->next_sync = monotonic_ns() + SYNC_INTERVAL;
	if (fdatasync(has_segments(sink) ? sink->segment : sink->output) < 0 && errno != EINVAL)
		return error_system(errno, "cannot write");
	return NULL;
}

static struct error *flush(struct sink_writer *sink)
{
	const struct held_samples held = resolver_held_samples(sink->resolver);

	TRY(writer_flush(sink->writer));
	sink->unwritten.len = 0;
	TRY(add_count(&sink->unwritten, held.source, held.count));
	return monotonic_ns() < sink->next_sync ? NULL : sync_data(sink);
}

static struct error *close_segment(struct sink_writer *sink)
{
	uint64_t size = writer_bytes_written(sink->writer);

	if (sink->segment < 0)
		return NULL;
	close_fd(&sink->segment);
	writer_begin_file(sink->writer, -1, 0);
	sink->earlier_bytes += size;
	sink->segments += size > 0;
	return ask_sink(sink, size ? SEGMENT_END : SEGMENT_DISCARD, NULL);
}

static struct error *open_segment(struct sink_writer *sink, uint64_t time)
{
	sink->first = sink->last = resolver_wall_time(sink->resolver, time);
	sink->next_rotation = saturating_add(time, sink->options->sink.rotation ?: UINT64_MAX);
	TRY(ask_sink(sink, SEGMENT_BEGIN, &sink->segment));
	writer_begin_file(sink->writer, sink->segment, sink->first);
	resolver_begin_part(sink->resolver);
	for (uint32_t source = 1; source < sink->dropped.len; source++)
		if (sink->dropped.data[source])
			writer_add_loss(sink->writer,
					&(struct loss){ .time = sink->first,
							.source = source,
							.domain = HOST_DOMAIN,
							.kind = LOSS_NOT_WRITTEN,
							.count = sink->dropped.data[source] });
	TRY(flush(sink));
	if (sink->suspended)
		sink_tell(sink->options, "%s can be written again, so recording goes on",
			  sink->options->sink.path);
	sink->dropped.len = 0;
	sink->suspended = false;
	return NULL;
}

static struct error *end_file(struct sink_writer *sink, uint64_t time, enum ending ending)
{
	time = resolver_wall_time(sink->resolver, time);
	sink->last = MAX(sink->last, time);
	TRY(resolver_end_part(sink->resolver));
	TRY(flush(sink));
	TRY(writer_finish(sink->writer, time, ending));

	/* A short run does not wait for the disk. */
	if (has_segments(sink) || sink->synced)
		TRY(sync_data(sink));
	return close_segment(sink);
}

static struct error *rotate(struct sink_writer *sink, uint64_t time)
{
	if (!sink->suspended)
		TRY(end_file(sink, time, ENDING_FINISHED));
	return open_segment(sink, time);
}

/* One file ends at a failure. Segments go on when there is room again, and count what was lost. */
static struct error *handle_write_error(struct sink_writer *sink, struct error *error,
					uint64_t time)
{
	if (!error)
		return NULL;
	error = error_wrap(error, "%s", sink->options->sink.path);
	if (!has_segments(sink))
		return error_advise(error,
				    "the recording ends here, and what was written can be read");
	if (!sink->suspended)
		sink_tell(sink->options,
			  "%s; samples are counted as lost until it can be written again",
			  error->message);
	error_destroy(error);
	error_destroy(close_segment(sink));
	sink->suspended = true;
	sink->next_rotation = time + RETRY_INTERVAL;
	for (size_t source = 0; source < sink->unwritten.len; source++)
		TRY(add_count(&sink->dropped, source, sink->unwritten.data[source]));
	sink->unwritten.len = 0;
	return NULL;
}

static struct error *begin(struct sink_writer *sink, uint64_t time)
{
	sink->begun = true;
	writer_pin_notes(sink->writer);
	sink->next_sync = monotonic_ns() + SYNC_INTERVAL;
	if (has_segments(sink))
		return handle_write_error(sink, open_segment(sink, time), time);
	writer_set_start(sink->writer, resolver_wall_time(sink->resolver, time));
	return NULL;
}

static struct error *take_samples(struct sink_writer *sink, const struct message *message,
				  uint32_t source, uint64_t count)
{
	uint64_t time = resolver_wall_time(sink->resolver, message->time);

	if (sink->suspended)
		return add_count(&sink->dropped, source, count);
	sink->first = MIN(sink->first, time);
	sink->last = MAX(sink->last, time);
	TRY(add_count(&sink->unwritten, source, count));
	return resolver_handle(sink->resolver, message);
}

/* A domain's own times go too: the samples that are left must not be stretched to fill them. */
static bool is_chosen(const struct sink_writer *sink, const struct message *message)
{
	const struct sample_filter *filter = &sink->options->filter;

	if (message->type == MESSAGE_LOSS)
		return ((const struct loss_message *)message)->loss.kind != LOSS_UNSAMPLED;
	if (message->type != MESSAGE_SAMPLE)
		return message->type != MESSAGE_VCPU_TIME && message->type != MESSAGE_DOMAIN_EVENT;

	const struct peek peek =
		resolver_peek(sink->resolver, (const struct sample_message *)message);

	return filter->takes(filter->context, &peek);
}

struct error *sink_writer_handle(struct sink_writer *sink, const struct message *message)
{
	const struct loss *loss = &((const struct loss_message *)message)->loss;

	if (sink->options->filter.takes && !is_chosen(sink, message))
		return NULL;
	switch (message->type) {
	case MESSAGE_SAMPLE:
		return take_samples(sink, message, ((const struct sample_message *)message)->source,
				    1);
	case MESSAGE_LOSS:
		return take_samples(sink, message, loss->source,
				    loss->kind == LOSS_SOURCE_FULL || loss->kind == LOSS_RING_FULL
					    ? loss->count
					    : 0);
	case MESSAGE_BEGIN:
		return begin(sink, message->time);
	case MESSAGE_ROTATE:
		return handle_write_error(sink, rotate(sink, message->time), message->time);
	default:
		return resolver_handle(sink->resolver, message);
	}
}

struct error *sink_writer_tick(struct sink_writer *sink, uint64_t time)
{
	uint64_t most = sink->options->sink.keep_bytes / SEGMENTS_IN_LIMIT;
	uint64_t now = monotonic_ns();

	if (!sink->begun)
		return NULL;
	if (has_segments(sink) &&
	    (time >= sink->next_rotation ||
	     (most && !sink->suspended && writer_bytes_written(sink->writer) >= most &&
	      now >= sink->next_flush)))
		return handle_write_error(sink, rotate(sink, time), time);
	if (sink->suspended || now < sink->next_flush)
		return NULL;
	sink->next_flush = now + FLUSH_INTERVAL;
	return handle_write_error(sink, flush(sink), time);
}

struct error *sink_writer_finish(struct sink_writer *sink, uint64_t time, enum ending ending)
{
	uint64_t dropped = 0;

	if (sink->suspended)
		TRY(handle_write_error(sink, open_segment(sink, time), time));
	if (!sink->suspended)
		TRY(handle_write_error(sink, end_file(sink, time, ending), time));
	if (!sink->suspended)
		return NULL;
	vec_each(count, &sink->dropped)
		dropped += *count;
	return error_new("the last %" PRIu64 " samples could not be written to %s; free some space",
			 dropped, sink->options->sink.path);
}

void sink_writer_deinit(struct sink_writer *sink)
{
	resolver_destroy(sink->resolver);
	writer_destroy(sink->writer);
	close_fd(&sink->segment);
	vec_deinit(&sink->unwritten);
	vec_deinit(&sink->dropped);
}
