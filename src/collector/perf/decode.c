#include "perf.h"

#include <xprof/perf_record.h>

void perf_lose_news(struct perf_source *perf)
{
	if (perf->needs_scan)
		return;
	perf->needs_scan = true;
	feed_mark(perf->feed, MESSAGE_FORGET);
	feed_loss(perf->feed, perf->counters.data[0].source, HOST_DOMAIN, LOSS_TASK_EVENTS, 1, 0);
}

/* From a loss until the next scan, news would build on what is missing, so none is sent. */
static void decode_news(struct perf_source *perf, const struct perf_event_header *record,
			uint64_t time, struct cursor body)
{
	struct perf_news news;

	if (!perf->needs_scan && perf_parse_news(record, time, body, &news) &&
	    !feed_try(perf->feed, &news.header, news.size, news.text))
		perf_lose_news(perf);
}

static void decode_sample(struct perf_source *perf, const struct perf_ring *ring, uint16_t misc,
			  struct cursor *body)
{
	const struct perf_counter *counter = ring->counter;
	struct perf_sample sample;

	perf_parse_sample(&counter->attr, misc, body, &sample);
	sample.cpu = ring->cpu;

	struct sample_message *room = feed_reserve_sample(perf->feed, counter->source, HOST_DOMAIN,
							  perf_sample_room(&sample));

	if (room)
		feed_commit(perf->feed, perf_sample_to_message(&sample, counter->source,
							       perf->max_stack, room));
}

static void decode_lost(struct perf_source *perf, struct perf_counter *counter, struct cursor *body)
{
	cursor_u64(body); /* the event's id */
	uint64_t count = cursor_u64(body);

	/* Lost news was dealt with when its ring was found full, which is sooner. */
	if (is_news(perf, counter))
		return;
	counter->lost += count;
	feed_loss(perf->feed, counter->source, HOST_DOMAIN, LOSS_SOURCE_FULL, count, 0);
}

void perf_decode(struct perf_source *perf, struct perf_ring *ring,
		 const struct perf_event_header *record)
{
	struct cursor body = cursor_over(record + 1, record->size - sizeof(*record));
	uint32_t source = ring->counter->source;

	switch (record->type) {
	case PERF_RECORD_SAMPLE:
		decode_sample(perf, ring, record->misc, &body);
		break;
	case PERF_RECORD_LOST:
		decode_lost(perf, ring->counter, &body);
		break;
	case PERF_RECORD_LOST_SAMPLES:
		feed_loss(perf->feed, source, HOST_DOMAIN, LOSS_SOURCE_FULL, cursor_u64(&body), 0);
		break;
	case PERF_RECORD_THROTTLE:
		ring->throttled_at = ring->time;
		feed_loss(perf->feed, source, HOST_DOMAIN, LOSS_THROTTLED, 1, 0);
		break;
	case PERF_RECORD_UNTHROTTLE:
		if (ring->throttled_at && ring->time > ring->throttled_at)
			feed_loss(perf->feed, source, HOST_DOMAIN, LOSS_THROTTLED, 0,
				  ring->time - ring->throttled_at);
		ring->throttled_at = 0;
		break;
	default:
		decode_news(perf, record, ring->time, body);
	}
}
