/* Turns the kernel's records in a perf.data into messages. */
#include "importer.h"

#include <stdio.h>

#include <xprof/stream/event_names.h>

#define USUAL_MAX_CHAIN 127
#define SYMBOL_TIME_ERROR (60 * NS_PER_S)

/* Of perf's modifiers, only those that change what is counted stay in a name. */
static void name_event(const struct perf_file_event *event, const struct event *generic,
		       struct source_message *source)
{
	const struct perf_event_attr *attr = &event->attr;
	const char *name = event->name ?: generic->name;
	const char *colon = strrchr(name, ':');
	bool has_modifiers = colon && !colon[1 + strspn(colon + 1, "ukhpPGHSDWIe")];

	snprintf(source->event, sizeof(source->event), "%.*s%s",
		 (int)MIN(has_modifiers ? (size_t)(colon - name) : strlen(name), 100), name,
		 strchr(name, '/') || attr->exclude_user == attr->exclude_kernel ? ""
		 : attr->exclude_user						 ? ":k"
										 : ":u");
}

struct error *importer_announce(struct importer *importer, struct perf_file_event *event)
{
	const struct perf_event_attr *attr = &event->attr;
	struct intern *names = &importer->source_names;
	struct event generic;

	if (event->source)
		return NULL;

	struct source_message source = { .header.type = MESSAGE_SOURCE, .name = "perf" };

	event_describe(attr->type, attr->config, &generic);
	name_event(event, &generic, &source);
	SET_TEXT(source.unit, attr->type == PERF_TYPE_TRACEPOINT && event->name
				      ? tracepoint_unit(source.event)
				      : generic.unit);
	if (!attr->freq)
		source.flags |= SOURCE_FIXED_PERIOD;
	/* A tracepoint that carries a time weighs that, whatever its period. */
	if (!attr->freq && (unit_is_time(generic.unit) || !unit_is_time(source.unit)))
		source.period = attr->sample_period;
	else if (unit_is_time(generic.unit) && attr->sample_freq)
		source.period = NS_PER_S / attr->sample_freq;
	if (attr->sample_type & PERF_SAMPLE_STACK_USER) {
		source.flags |= SOURCE_HAS_STACKS | SOURCE_COPIES_STACKS;
		source.stack_bytes = attr->sample_stack_user;
	} else if (attr->sample_type & PERF_SAMPLE_CALLCHAIN) {
		source.flags |= SOURCE_HAS_STACKS | SOURCE_FRAME_POINTERS;
	}
	importer->has_stack_copies |= !!(attr->sample_type & PERF_SAMPLE_STACK_USER);
	importer->has_links |=
		!!(attr->sample_regs_user & importer->file.header.arch->registers.perf_link);

	/* Two events of one name would be added up. */
	for (size_t length = strlen(source.event), copy = 2;
	     intern_find(names, source.event, strlen(source.event)); copy++)
		snprintf(source.event + length, sizeof(source.event) - length, "#%zu", copy);
	TRY_ALLOC(event->source = intern_add_string(names, source.event));
	return queue_add(&importer->queue, &source.header, sizeof(source), NULL);
}

static struct error *queue_sample(struct importer *importer, struct perf_file_event *event,
				  const struct perf_sample *sample, uint32_t max_chain)
{
	TRY(importer_announce(importer, event));

	struct sample_message *room = queue_room(&importer->queue, perf_sample_room(sample));

	TRY_ALLOC(room);
	perf_sample_to_message(sample, event->source, max_chain, room);
	importer->in_namespace |= !!(room->flags & SAMPLE_OUTSIDE_NAMESPACE);
	return queue_commit(&importer->queue);
}

/* No clock gets this far, but a kernel's pointer in stale bytes does. */
static bool is_impossible(uint64_t time)
{
	return time > INT64_MAX;
}

static struct error *add_sample(struct importer *importer, struct perf_file_event *event,
				uint16_t misc, struct cursor body)
{
	struct perf_sample sample;

	perf_parse_sample(&event->attr, misc, &body, &sample);
	if (body.failed || is_impossible(sample.time)) {
		importer->unreadable++;
		return NULL;
	}
	if (!(event->attr.sample_type & PERF_SAMPLE_TIME))
		sample.time = importer->queue.latest;
	sample.arch = importer->file.header.arch;
	sample.lends_stack = perf_file_lends(&importer->file, sample.stack.at);

	const struct perf_header *header = &importer->file.header;
	const uint32_t max_chain = event->attr.sample_max_stack ?: USUAL_MAX_CHAIN;
	struct count_reader counts;
	struct counter_value count;

	if (!count_reader_init(&counts, &event->attr, &sample))
		return queue_sample(importer, event, &sample, max_chain);

	/* As in perf, each event of the group that has moved gets the sample, of that weight. */
	for (size_t i = 0; i < header->events.len && count_reader_next(&counts, &count); i++) {
		struct perf_file_event *member = perf_header_event_by_id(header, count.id);

		if (!member) {
			importer->unreadable++;
			continue;
		}
		TRY(count_history_advance(&importer->counts, count,
					  event->attr.inherit ? sample.tid : 0, &sample.period));
		if (sample.period)
			TRY(queue_sample(importer, member, &sample, max_chain));
	}
	return NULL;
}

/* A dummy event has no table, so what it loses is charged to the first that has. */
static struct error *add_loss(struct importer *importer, const struct perf_file_event *event,
			      uint64_t time, enum loss_kind kind, uint64_t count, uint64_t ns)
{
	struct loss_message message = { .header = { MESSAGE_LOSS, 0, time },
					.loss = { .time = time,
						  .source = event->source ?: 1,
						  .domain = HOST_DOMAIN,
						  .kind = kind,
						  .count = count,
						  .ns = ns } };

	if ((!count && !ns) || !importer->source_names.keys.len)
		return NULL;
	return queue_add(&importer->queue, &message.header, sizeof(message), NULL);
}

static struct error *add_lost_samples(struct importer *importer, struct perf_file_event *event,
				      uint64_t time, uint64_t count)
{
	/* A newer perf ends with each counter's total, which repeats what the kernel's records
	 * said. */
	if (!time && (event->attr.read_format & FORMAT_LOST)) {
		uint64_t told = MIN(count, event->lost);

		event->lost -= told;
		count -= told;
	}
	return add_loss(importer, event, time ?: importer->queue.latest, LOSS_SOURCE_FULL, count,
			0);
}

static struct error *add_mapping(struct importer *importer, const struct perf_event_header *record,
				 const struct perf_sideband *sideband)
{
	uint16_t mode = record->misc & PERF_RECORD_MISC_CPUMODE_MASK;
	size_t size = (sizeof(struct mapping_message) + strlen(sideband->text) + 8) & ~(size_t)7;
	struct mapping_message *mapping = queue_room(&importer->queue, size);

	TRY_ALLOC(mapping);
	if (mode == PERF_RECORD_MISC_GUEST_KERNEL || mode == PERF_RECORD_MISC_GUEST_USER)
		return NULL;
	memcpy(mapping, sideband->mapping, sideband->size);
	memcpy(mapping->path, sideband->text, strlen(sideband->text) + 1);
	mapping->header.size = (uint32_t)size;
	mapping->scan = 1;
	importer->in_namespace |= mode == PERF_RECORD_MISC_USER && !mapping->pid;
	if (mode == PERF_RECORD_MISC_KERNEL) {
		mapping->pid = NO_NUMBER;
		if (importer_take_kernel(importer, mapping))
			return NULL;
	}
	return queue_commit(&importer->queue);
}

static struct error *add_sideband(struct importer *importer, const struct perf_event_header *record,
				  uint64_t time, struct cursor body)
{
	struct perf_sideband sideband;

	if (!perf_parse_sideband(record, time, body, &sideband))
		return NULL;
	if (sideband.header.type == MESSAGE_MAPPING)
		return add_mapping(importer, record, &sideband);

	if (sideband.header.type == MESSAGE_EXEC || sideband.header.type == MESSAGE_EXIT)
		importer->in_namespace |= !sideband.task.pid;

	/* perf describes a process that was running already as a fork, whose mappings follow. */
	if (sideband.header.type == MESSAGE_FORK && (record->misc & PERF_RECORD_MISC_FORK_EXEC) &&
	    sideband.task.pid != sideband.task.parent_pid)
		sideband.task.parent_pid = NO_NUMBER;
	return queue_add(&importer->queue, &sideband.header, sideband.size, sideband.text);
}

/* The event that asked for records of that type, or else the first. */
static const struct perf_event_attr *asking_event(const struct perf_header *header, uint32_t type)
{
	vec_each(event, &header->events)
		if (type == PERF_RECORD_KSYMBOL ? event->attr.ksymbol : event->attr.mmap2)
			return &event->attr;
	return &header->events.data->attr;
}

/* Stale bytes in place of a symbol's time must not become the recording's start or end. */
static uint64_t believable_time(const struct queue *queue, uint64_t time)
{
	bool is_near = time + SYMBOL_TIME_ERROR - queue->latest <= 2 * SYMBOL_TIME_ERROR;

	return !time || (queue->latest && is_near) ? time : queue->latest;
}

struct error *importer_translate(struct importer *importer, const struct perf_event_header *as_read,
				 struct cursor body)
{
	const struct perf_header *header = &importer->file.header;
	struct perf_event_header repaired = *as_read;
	const struct perf_event_header *record = &repaired;

	if (record->type != PERF_RECORD_SAMPLE && header->events.len)
		perf_repair_record(asking_event(header, record->type), &repaired, &body);

	uint64_t time, since;
	struct perf_file_event *event = perf_header_identify(header, record, body, &time);

	if (!event) {
		importer->unreadable++;
		return NULL;
	}
	if (!event->attr.sample_id_all || !(event->attr.sample_type & PERF_SAMPLE_TIME))
		time = importer->queue.latest;
	else if (record->type != PERF_RECORD_SAMPLE && is_impossible(time))
		time = importer->queue.last_added;

	switch (record->type) {
	case PERF_RECORD_SAMPLE:
		return add_sample(importer, event, record->misc, body);
	case PERF_RECORD_KSYMBOL:
		return add_sideband(importer, record, believable_time(&importer->queue, time),
				    body);
	case PERF_RECORD_LOST:
		cursor_u64(&body); /* the event's id */
		since = event->lost;
		event->lost += cursor_u64(&body);
		return add_loss(importer, event, time, LOSS_SOURCE_FULL, event->lost - since, 0);
	case PERF_RECORD_LOST_SAMPLES:
		return add_lost_samples(importer, event, time, cursor_u64(&body));
	case PERF_RECORD_THROTTLE:
		event->throttled_at = time;
		return add_loss(importer, event, time, LOSS_THROTTLED, 1, 0);
	case PERF_RECORD_UNTHROTTLE:
		since = event->throttled_at;
		event->throttled_at = 0;
		return add_loss(importer, event, time, LOSS_THROTTLED, 0,
				since && time > since ? time - since : 0);
	default:
		return add_sideband(importer, record, time, body);
	}
}
