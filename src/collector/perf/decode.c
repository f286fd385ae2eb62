#include "perf.h"

#include <sys/sysmacros.h>

#include <xprof/cursor.h>

#define RECORD_BUILD_ID_BYTES 20

void perf_lose_news(struct perf_source *perf)
{
	if (perf->needs_scan)
		return;
	perf->needs_scan = true;
	feed_mark(perf->feed, MESSAGE_FORGET);
	feed_loss(perf->feed, perf->counters.data[0].source, HOST_DOMAIN, LOSS_TASK_EVENTS, 1, 0);
}

/* From a loss until the next scan, news would build on what is missing, so none is sent. */
static void send_news(struct perf_source *perf, const void *message, size_t size, const char *text)
{
	if (!perf->needs_scan && !feed_try(perf->feed, message, size, text))
		perf_lose_news(perf);
}

static uint8_t sample_mode(uint16_t misc)
{
	switch (misc & PERF_RECORD_MISC_CPUMODE_MASK) {
	case PERF_RECORD_MISC_USER:
		return MODE_USER;
	case PERF_RECORD_MISC_KERNEL:
		return MODE_KERNEL;
	default:
		return MODE_FOREIGN;
	}
}

/* Markers divide the chain into a kernel run and a user run, each starting at an exact address. */
static void decode_chain(const struct perf_source *perf, struct cursor *body,
			 struct sample_message *sample, uint64_t *addresses)
{
	uint16_t *run = NULL;
	uint32_t depth = 0;
	bool first = false;

	for (uint64_t left = cursor_u64(body); left && body->left; left--) {
		uint64_t address = cursor_u64(body);

		if (address >= (uint64_t)PERF_CONTEXT_MAX) {
			bool user = address == (uint64_t)PERF_CONTEXT_USER;

			if (user && sample->mode == MODE_KERNEL)
				run = &sample->user_frames;
			else if (user == (sample->mode == MODE_USER) && !sample->user_frames)
				run = &sample->inner_frames;
			else
				run = NULL;
			first = true;
			continue;
		}

		size_t used = (size_t)sample->inner_frames + sample->user_frames;
		bool is_sampled_address = first && run == &sample->inner_frames;

		first = false;
		if (++depth >= perf->max_stack || used == STACK_DEPTH_MAX)
			sample->flags |= SAMPLE_CUT;
		if (run && !is_sampled_address && used < STACK_DEPTH_MAX) {
			addresses[used] = address;
			++*run;
		}
	}
}

static void decode_sample(struct perf_source *perf, const struct perf_ring *ring, uint16_t misc,
			  struct cursor *body)
{
	const struct perf_event_attr *attr = &ring->counter->attr;
	uint64_t addresses[STACK_DEPTH_MAX];
	struct sample_message sample = {
		.source = ring->counter->source,
		.domain = HOST_DOMAIN,
		.cpu = ring->cpu,
		.vcpu = NO_NUMBER,
		.mode = sample_mode(misc),
		.inner_frames = 1,
	};

	addresses[0] = cursor_u64(body);
	sample.pid = cursor_u32(body);
	sample.tid = cursor_u32(body);
	sample.header.time = cursor_u64(body);
	sample.weight = attr->freq ? cursor_u64(body) : attr->sample_period;
	if ((attr->sample_type & PERF_SAMPLE_CALLCHAIN) && sample.mode != MODE_FOREIGN)
		decode_chain(perf, body, &sample, addresses);
	feed_sample(perf->feed, &sample, addresses);
}

static void decode_mapping(struct perf_source *perf, uint64_t time, uint16_t misc,
			   struct cursor *body)
{
	struct mapping_message mapping = { .header = { MESSAGE_MAPPING, 0, time } };

	mapping.pid = cursor_u32(body);
	mapping.tid = cursor_u32(body);
	mapping.start = cursor_u64(body);
	mapping.size = cursor_u64(body);
	mapping.offset = cursor_u64(body);
	if (misc & PERF_RECORD_MISC_MMAP_BUILD_ID) {
		uint8_t size = (uint8_t)cursor_u32(body);

		mapping.build_id.size = MIN(size, RECORD_BUILD_ID_BYTES);
		cursor_read(body, RECORD_BUILD_ID_BYTES, mapping.build_id.bytes);
	} else {
		uint32_t major = cursor_u32(body);

		mapping.device = makedev(major, cursor_u32(body));
		mapping.inode = cursor_u64(body);
		cursor_u64(body); /* the inode's generation */
	}
	cursor_u64(body); /* protection and flags */
	send_news(perf, &mapping, offsetof(struct mapping_message, path), cursor_string(body));
}

static void decode_comm(struct perf_source *perf, uint64_t time, uint16_t misc, struct cursor *body)
{
	struct task_message task = { .header = { misc & PERF_RECORD_MISC_COMM_EXEC ? MESSAGE_EXEC
										   : MESSAGE_COMM,
						 0, time } };

	task.pid = cursor_u32(body);
	task.tid = cursor_u32(body);
	SET_TEXT(task.comm, cursor_string(body));
	send_news(perf, &task, sizeof(task), NULL);
}

static void decode_task(struct perf_source *perf, uint64_t time, enum message_type type,
			struct cursor *body)
{
	struct task_message task = { .header = { type, 0, time } };

	task.pid = cursor_u32(body);
	task.parent_pid = cursor_u32(body);
	task.tid = cursor_u32(body);
	task.parent_tid = cursor_u32(body);
	send_news(perf, &task, sizeof(task), NULL);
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
	case PERF_RECORD_MMAP2:
		decode_mapping(perf, ring->time, record->misc, &body);
		break;
	case PERF_RECORD_COMM:
		decode_comm(perf, ring->time, record->misc, &body);
		break;
	case PERF_RECORD_FORK:
		decode_task(perf, ring->time, MESSAGE_FORK, &body);
		break;
	case PERF_RECORD_EXIT:
		decode_task(perf, ring->time, MESSAGE_EXIT, &body);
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
		break;
	}
}
