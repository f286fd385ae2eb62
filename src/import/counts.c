/* Reads PERF_SAMPLE_READ's values, and turns running totals into periods. */
#include "counts.h"

static void skip_times(struct count_reader *reader)
{
	if (reader->format & PERF_FORMAT_TOTAL_TIME_ENABLED)
		cursor_u64(&reader->values);
	if (reader->format & PERF_FORMAT_TOTAL_TIME_RUNNING)
		cursor_u64(&reader->values);
}

bool count_reader_init(struct count_reader *reader, const struct perf_event_attr *attr,
		       const struct perf_sample *sample)
{
	*reader = (struct count_reader){ sample->counts, attr->read_format, 1 };
	if (!(attr->sample_type & PERF_SAMPLE_READ) || !(reader->format & PERF_FORMAT_ID))
		return false;
	if (reader->format & PERF_FORMAT_GROUP) {
		reader->left = cursor_u64(&reader->values);
		skip_times(reader);
	}
	return true;
}

bool count_reader_next(struct count_reader *reader, struct counter_value *count)
{
	if (!reader->left)
		return false;
	reader->left--;
	count->value = cursor_u64(&reader->values);
	if (!(reader->format & PERF_FORMAT_GROUP))
		skip_times(reader);
	count->id = cursor_u64(&reader->values);
	if (reader->format & FORMAT_LOST)
		cursor_u64(&reader->values);
	return !reader->values.failed;
}

struct error *count_history_advance(struct count_history *history, struct counter_value count,
				    uint32_t tid, uint64_t *growth)
{
	const uint64_t key[] = { count.id, tid };
	const uint32_t index = intern_add(&history->counters, key, sizeof(key));

	TRY_ALLOC(index && (index <= history->values.len || vec_push(&history->values, 0)));

	uint64_t *last = &history->values.data[index - 1];

	/* A smaller value is of a new thread that has an earlier one's id. */
	*growth = count.value >= *last ? count.value - *last : count.value;
	*last = count.value;
	return NULL;
}

void count_history_deinit(struct count_history *history)
{
	intern_deinit(&history->counters);
	vec_deinit(&history->values);
}
