/* Parses a perf.data's attributes and features, and finds the event of a record. */
#include "perf_header.h"

#define MAX_EVENTS 1000
#define BUILD_ID_ROOM 24
#define BUILD_ID_USUAL 20
#define MISC_BUILD_ID_SIZE (1U << 15)

enum feature {
	FEATURE_BUILD_ID = 2,
	FEATURE_HOSTNAME = 3,
	FEATURE_OSRELEASE = 4,
	FEATURE_ARCH = 6,
	FEATURE_NRCPUS = 7,
	FEATURE_CPUDESC = 8,
	FEATURE_CMDLINE = 11,
	FEATURE_EVENT_DESC = 12,
	FEATURE_SAMPLE_TIME = 21,
	FEATURE_DIR_FORMAT = 24,
	FEATURE_CLOCK_DATA = 29,
};

struct error *perf_header_add_event(struct perf_header *header, struct cursor attr,
				    struct cursor ids)
{
	struct perf_file_event event = { 0 };

	if (attr.left < PERF_ATTR_SIZE_VER0)
		return error_new("an event's description is damaged");
	if (header->events.len == MAX_EVENTS)
		return error_new("it has more than %d events", MAX_EVENTS);

	/* An older perf's attribute is shorter, and a newer one's longer. */
	cursor_read(&attr, MIN(attr.left, sizeof(event.attr)), &event.attr);
	TRY_ALLOC(vec_push(&header->events, event));
	while (ids.left >= sizeof(uint64_t))
		TRY_ALLOC(map_put(&header->event_ids, cursor_u64(&ids), header->events.len));
	return NULL;
}

struct error *perf_header_add_build_id(struct perf_header *header, uint16_t misc,
				       struct cursor body)
{
	uint16_t mode = misc & PERF_RECORD_MISC_CPUMODE_MASK;
	struct build_id id = { .size = BUILD_ID_USUAL };

	cursor_u32(&body); /* the virtual machine's pid */
	cursor_read(&body, BUILD_ID_ROOM, id.bytes);
	if (misc & MISC_BUILD_ID_SIZE)
		id.size = MIN(id.bytes[BUILD_ID_USUAL], BUILD_ID_USUAL);
	memset(id.bytes + id.size, 0, sizeof(id.bytes) - id.size);

	const char *path = cursor_string(&body);

	if (body.failed || mode == PERF_RECORD_MISC_GUEST_KERNEL ||
	    mode == PERF_RECORD_MISC_GUEST_USER)
		return NULL;

	uint32_t index = intern_add_string(&header->paths, path);

	TRY_ALLOC(index);
	if (index > header->build_ids.len) {
		TRY_ALLOC(vec_push(&header->build_ids, id));
	} else if (!build_id_equal(&header->build_ids.data[index - 1], &id)) {
		/* Two files had this path, in containers say, and nothing tells which was mapped
		 * where. */
		header->build_ids.data[index - 1] = (struct build_id){ 0 };
	}
	return NULL;
}

static struct error *add_build_ids(struct perf_header *header, struct cursor body)
{
	while (body.left) {
		struct perf_event_header record;

		cursor_read(&body, sizeof(record), &record);
		if (record.size < sizeof(record))
			break;
		TRY(perf_header_add_build_id(header, record.misc,
					     cursor_slice(&body, record.size - sizeof(record))));
	}
	return NULL;
}

static const char *take_string(struct cursor *body)
{
	struct cursor text = cursor_slice(body, cursor_u32(body));

	return cursor_string(&text);
}

static struct error *keep(struct perf_header *header, const char *text, const char **out)
{
	TRY_ALLOC(*out = arena_copy(&header->strings, text, strlen(text)));
	return NULL;
}

static struct error *add_command(struct perf_header *header, struct cursor body)
{
	AUTO_BUFFER struct buffer line = { 0 };

	for (uint32_t words = cursor_u32(&body); words && body.left; words--)
		buffer_printf(&line, "%s%s", line.len ? " " : "", take_string(&body));
	return keep(header, buffer_string(&line), &header->command);
}

static struct error *add_event_names(struct perf_header *header, struct cursor body)
{
	uint32_t count = cursor_u32(&body);
	uint32_t attr_size = cursor_u32(&body);

	for (uint32_t index = 0; index < count && index < header->events.len; index++) {
		cursor_take(&body, attr_size);

		uint64_t id_count = cursor_u32(&body);
		const char *name = take_string(&body);

		cursor_take(&body, id_count * sizeof(uint64_t));
		if (!body.failed && *name)
			TRY(keep(header, name, &header->events.data[index].name));
	}
	return NULL;
}

bool perf_feature_is_wanted(uint64_t feature)
{
	return (feature >= FEATURE_BUILD_ID && feature <= FEATURE_EVENT_DESC) ||
	       feature == FEATURE_SAMPLE_TIME || feature == FEATURE_DIR_FORMAT ||
	       feature == FEATURE_CLOCK_DATA;
}

struct error *perf_header_add_feature(struct perf_header *header, uint64_t feature,
				      struct cursor body)
{
	switch (feature) {
	case FEATURE_BUILD_ID:
		return add_build_ids(header, body);
	case FEATURE_HOSTNAME:
		return keep(header, take_string(&body), &header->host);
	case FEATURE_OSRELEASE:
		return keep(header, take_string(&body), &header->release);
	case FEATURE_ARCH:
		TRY(keep(header, take_string(&body), &header->architecture));
		header->arch = arch_by_name(header->architecture);
		return NULL;
	case FEATURE_CPUDESC:
		return keep(header, take_string(&body), &header->cpu_model);
	case FEATURE_CMDLINE:
		return add_command(header, body);
	case FEATURE_EVENT_DESC:
		return add_event_names(header, body);
	case FEATURE_NRCPUS:
		cursor_u32(&body); /* those present; the next are those online */
		header->cpus = cursor_u32(&body);
		return NULL;
	case FEATURE_SAMPLE_TIME:
		cursor_u64(&body);
		header->last_sample_time = cursor_u64(&body);
		return NULL;
	case FEATURE_DIR_FORMAT:
		header->is_folder = true;
		return NULL;
	case FEATURE_CLOCK_DATA:
		cursor_u64(&body); /* a version, and the clock */
		header->wall_offset = cursor_u64(&body);
		header->wall_offset -= cursor_u64(&body);
		return NULL;
	default:
		return NULL;
	}
}

struct perf_file_event *perf_header_event_by_id(const struct perf_header *header, uint64_t id)
{
	uint64_t index = map_get(&header->event_ids, id);

	/* What perf itself makes up at the start has the id 0. */
	if (header->events.len == 1 || (!index && !id && header->events.len))
		return header->events.data;
	return index ? &header->events.data[index - 1] : NULL;
}

static size_t count_fields(uint64_t has, uint64_t fields)
{
	return (size_t)__builtin_popcountll(has & fields);
}

/* The word that has this many after it. */
static uint64_t word_from_end(struct cursor body, size_t words)
{
	cursor_take(&body, body.left - (words + 1) * sizeof(uint64_t));
	return cursor_u64(&body);
}

/* perf sees to it that the id lies in the same place for all events. */
struct perf_file_event *perf_header_identify(const struct perf_header *header,
					     const struct perf_event_header *record,
					     struct cursor body, uint64_t *time)
{
	const uint64_t after_id = PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_CPU;
	const uint64_t before_id =
		PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ADDR;

	*time = 0;
	if (!header->events.len)
		return NULL;

	const struct perf_event_attr *first = &header->events.data[0].attr;
	uint64_t has = first->sample_type;
	bool has_id = has & (PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_ID);
	bool at_edge = has & PERF_SAMPLE_IDENTIFIER;

	if (record->type == PERF_RECORD_SAMPLE) {
		cursor_take(&body, at_edge ? 0 : count_fields(has, before_id) * sizeof(uint64_t));
		return perf_header_event_by_id(header, has_id ? cursor_u64(&body) : 0);
	}
	if (!first->sample_id_all)
		return header->events.data;

	uint64_t id = has_id ? word_from_end(body, at_edge ? 0 : count_fields(has, after_id)) : 0;
	struct perf_file_event *event = perf_header_event_by_id(header, id) ?: header->events.data;

	has = event->attr.sample_type;
	if (has & PERF_SAMPLE_TIME)
		*time = word_from_end(body, count_fields(has, after_id | PERF_SAMPLE_ID |
								      PERF_SAMPLE_IDENTIFIER));
	return event;
}

struct build_id perf_header_build_id(const struct perf_header *header, const char *path)
{
	uint32_t index = intern_find(&header->paths, path, strlen(path));

	return index ? header->build_ids.data[index - 1] : (struct build_id){ 0 };
}

void perf_header_deinit(struct perf_header *header)
{
	arena_deinit(&header->strings);
	vec_deinit(&header->events);
	map_deinit(&header->event_ids);
	intern_deinit(&header->paths);
	vec_deinit(&header->build_ids);
}
