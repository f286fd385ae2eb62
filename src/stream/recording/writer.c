/* Encodes samples as docs/format.md specifies, and groups all records into chunks and parts. */
#include <string.h>

#include "writer_state.h"

#define FLUSH_SAMPLES 65536
#define FLUSH_BYTES (1U << 20)
#define FLUSH_STACKS (1U << 18)

/* Where a part ends: these bound the recorder's memory, and lie well inside the format's limits. */
#define PART_STACKS (3U << 19)
#define PART_FORKS ((3U << 17) - 2 * WAITING_SAMPLES) /* just before the map would double */
#define PART_FRAMES (1U << 18)
#define PART_CONTEXTS (1U << 16)
#define PART_IMAGES (1U << 14)
#define PART_DOMAINS (1U << 12)
#define PART_NOTES (1U << 12)
#define PART_EVIDENCE (1U << 14)
#define PART_DEFINITION_BYTES (64U << 20)

static void write_chunk(struct writer *writer, enum chunk_kind kind, const struct buffer *pieces,
			size_t count)
{
	if (!writer->error)
		writer->error = chunk_write(&writer->chunks, kind, pieces, count);
}

static void define_machine(struct writer *writer)
{
	const struct machine_def *machine = &writer->machine;

	put_string(writer, machine->host);
	put_string(writer, machine->kernel_release);
	put_string(writer, machine->architecture);
	put_string(writer, machine->cpu_model);
	put_string(writer, machine->xen_version);
	put_string(writer, machine->command);
	put_string(writer, machine->xprof_version);
	put(writer, machine->cpus);
	put(writer, machine->start_time);
	put(writer, machine->physical_cpus);
	put(writer, machine->flags);
	put(writer, machine->oprofile.is_set);
	put(writer, machine->oprofile.separate);
	put(writer, machine->oprofile.depth);
	put(writer, machine->oprofile.cpu_khz);
	put_string(writer, machine->oprofile.images ?: "");
	end_record(writer, RECORD_MACHINE, 0, &writer->definitions);
	writer->tables.has_machine = true;
}

static void flush_definitions(struct writer *writer)
{
	AUTO_BUFFER struct buffer stacks_head = { 0 };
	AUTO_BUFFER struct buffer stacks = { 0 };
	size_t first_stack = writer->tables.stacks.encoded + 1;

	stack_table_encode(&writer->tables.stacks, &stacks);
	if (stacks.failed)
		out_of_memory(writer);
	if (!writer->tables.has_machine)
		define_machine(writer);
	if (writer->frames.len) {
		put(writer, writer->first_frame);
		end_record(writer, RECORD_FRAMES, writer->frames.len, &writer->definitions);
	}
	if (stacks.len) {
		put(writer, first_stack);
		end_record(writer, RECORD_STACKS, stacks.len, &stacks_head);
	}

	const struct buffer pieces[] = { writer->definitions, writer->frames, stacks_head, stacks };

	if (writer->definitions.len || writer->frames.len || stacks.len)
		write_chunk(writer, CHUNK_DEFINITIONS, pieces, ARRAY_LEN(pieces));
	writer->tables.definition_bytes += writer->definitions.len;
	writer->definitions.len = writer->frames.len = 0;
	writer->first_frame = writer->tables.frames + 1;
}

static void flush_data(struct writer *writer)
{
	struct buffer pieces[1 + COLUMN_COUNT];
	size_t tail = 0;

	flush_definitions(writer);
	if (writer->pending_samples) {
		put(writer, writer->tables.samples - writer->pending_samples);
		put(writer, writer->pending_samples);
		for (size_t i = 0; i < COLUMN_COUNT; i++) {
			put(writer, writer->columns[i].len);
			tail += writer->columns[i].len;
		}
		end_record(writer, RECORD_SAMPLES, tail, &writer->data);
	}
	pieces[0] = writer->data;
	memcpy(pieces + 1, writer->columns, sizeof(writer->columns));
	if (writer->data.len)
		write_chunk(writer, CHUNK_DATA, pieces, ARRAY_LEN(pieces));
	for (size_t i = 0; i < COLUMN_COUNT; i++)
		writer->columns[i].len = 0;
	writer->data.len = 0;
	writer->pending_samples = 0;
	writer->last_time_us = 0;
}

void writer_flush_if_full(struct writer *writer)
{
	if (writer->pending_samples >= FLUSH_SAMPLES || writer->data.len >= FLUSH_BYTES)
		flush_data(writer);
	else if (writer->definitions.len + writer->frames.len >= FLUSH_BYTES ||
		 writer->tables.stacks.nodes.len - writer->tables.stacks.encoded >= FLUSH_STACKS)
		flush_definitions(writer);
}

static void intern_stacks(struct writer *writer, struct stack_search *searches, size_t count)
{
	stack_table_intern(&writer->tables.stacks, searches, count);
	if (writer->tables.stacks.failed)
		out_of_memory(writer);
}

static void add_waiting_samples(struct writer *writer)
{
	const uint32_t *frames = writer->waiting_frames.data;
	size_t count = writer->waiting_count;

	for (size_t i = 0; i < count; frames += writer->searches[i++].count)
		writer->searches[i].frames = frames;
	intern_stacks(writer, writer->searches, count);
	writer->waiting_count = writer->waiting_frames.len = 0;
	for (size_t i = 0; i < count; i++) {
		writer->waiting[i].stack = writer->searches[i].node;
		writer_add_sample(writer, &writer->waiting[i]);
	}
}

static void flush_all(struct writer *writer)
{
	add_waiting_samples(writer);
	flush_data(writer);
}

static void end_part(struct writer *writer, uint64_t time, enum ending ending)
{
	AUTO_BUFFER struct buffer end = { 0 };

	flush_all(writer);
	put(writer, time);
	put(writer, writer->tables.samples);
	put(writer, ending);
	end_record(writer, RECORD_END, 0, &end);
	write_chunk(writer, CHUNK_END, &end, 1);
}

static void tables_deinit(struct tables *tables)
{
	vec_each(image, &tables->images) {
		map_deinit(&image->frames[0]);
		map_deinit(&image->frames[1]);
		map_deinit(&image->symbols);
	}
	vec_deinit(&tables->images);
	vec_deinit(&tables->source_periods);
	vec_deinit(&tables->context_periods);
	stack_table_deinit(&tables->stacks);
	map_deinit(&tables->domain_ids);
	intern_deinit(&tables->contexts);
	intern_deinit(&tables->notes);
	*tables = (struct tables){ 0 };
}

struct error *writer_create(int fd, const struct machine_def *machine, struct writer **out)
{
	CLEANUP(writer_destroyp) struct writer *writer = calloc(1, sizeof(*writer));

	TRY_ALLOC(writer);
	TRY(chunk_writer_init(&writer->chunks, fd));
	writer->machine = *machine;
	writer->arch = arch_by_name(machine->architecture);
	writer->first_frame = 1;
	*out = TAKE(writer);
	return NULL;
}

void writer_destroy(struct writer *writer)
{
	if (!writer)
		return;
	chunk_writer_deinit(&writer->chunks);
	error_destroy(writer->error);
	tables_deinit(&writer->tables);
	intern_deinit(&writer->pinned_notes);
	buffer_deinit(&writer->body);
	buffer_deinit(&writer->definitions);
	buffer_deinit(&writer->frames);
	vec_deinit(&writer->waiting_frames);
	buffer_deinit(&writer->data);
	for (size_t i = 0; i < COLUMN_COUNT; i++)
		buffer_deinit(&writer->columns[i]);
	free(writer);
}

void writer_set_start(struct writer *writer, uint64_t time)
{
	writer->machine.start_time = time;
}

const struct arch *writer_arch(const struct writer *writer)
{
	return writer->arch;
}

uint32_t writer_part(const struct writer *writer)
{
	return writer->chunks.part;
}

uint32_t writer_intern_stack(struct writer *writer, uint32_t caller, uint32_t frame)
{
	struct stack_search search = { caller, 1, &frame, false };

	intern_stacks(writer, &search, 1);
	writer_flush_if_full(writer);
	return search.node;
}

void writer_add_sample(struct writer *writer, const struct sample *sample)
{
	if (writer->error)
		return;

	uint64_t period = writer->tables.context_periods.data[sample->context - 1];
	uint64_t time_us = sample->time / NS_PER_US;

	buffer_varint(&writer->columns[COLUMN_TIME], zigzag_encode(time_us - writer->last_time_us));
	buffer_varint(&writer->columns[COLUMN_CONTEXT], sample->context);
	buffer_varint(&writer->columns[COLUMN_STACK], sample->stack);
	buffer_varint(&writer->columns[COLUMN_WEIGHT], zigzag_encode(sample->weight - period));
	writer->last_time_us = time_us;
	writer->pending_samples++;
	writer->tables.samples++;
	writer_flush_if_full(writer);
}

void writer_add_sample_of(struct writer *writer, const struct sample *sample,
			  const uint32_t *frames, size_t count)
{
	u32_vec *all = &writer->waiting_frames;

	if (!vec_reserve(all, all->len + count + 1)) {
		out_of_memory(writer);
		return;
	}
	memcpy(all->data + all->len, frames, count * sizeof(*frames));
	all->len += count;
	writer->searches[writer->waiting_count] = (struct stack_search){ .count = (uint32_t)count };
	writer->waiting[writer->waiting_count++] = *sample;
	if (writer->waiting_count == WAITING_SAMPLES)
		add_waiting_samples(writer);
}

void writer_add_loss(struct writer *writer, const struct loss *loss)
{
	put(writer, loss->time);
	put(writer, loss->source);
	put_domain(writer, loss->domain);
	put(writer, loss->kind);
	put(writer, loss->count);
	put(writer, loss->ns);
	put(writer, loss->reason);
	end_record(writer, RECORD_LOSS, 0, &writer->data);
	writer_flush_if_full(writer);
}

void writer_add_vcpu_time(struct writer *writer, const struct vcpu_time *time)
{
	put(writer, time->time);
	put_domain(writer, time->domain);
	put(writer, time->vcpu);
	put(writer, time->running_ns);
	put(writer, time->waiting_ns);
	put(writer, time->blocked_ns);
	put(writer, (time->traced ? VCPU_TIME_TRACED : 0U) |
			    (time->clock_stepped_back ? VCPU_TIME_CLOCK_STEPPED_BACK : 0U));
	end_record(writer, RECORD_VCPU_TIME, 0, &writer->data);
	writer_flush_if_full(writer);
}

void writer_add_domain_event(struct writer *writer, const struct domain_event *event)
{
	put(writer, event->time);
	put_domain(writer, event->domain);
	domain_event_encode(event, &writer->body);
	end_record(writer, event->kind, 0, &writer->data);
	writer_flush_if_full(writer);
}

void writer_add_damage(struct writer *writer, const struct damage *damage)
{
	put(writer, damage->places);
	put(writer, damage->bytes);
	put(writer, damage->samples);
	end_record(writer, RECORD_DAMAGE, 0, &writer->data);
	writer_flush_if_full(writer);
}

static struct error *copy_error(const struct writer *writer)
{
	return writer->error ? error_new("%s", writer->error->message) : NULL;
}

struct error *writer_flush(struct writer *writer)
{
	flush_all(writer);
	return copy_error(writer);
}

bool writer_part_is_full(const struct writer *writer)
{
	const struct tables *tables = &writer->tables;

	return tables->stacks.nodes.len >= PART_STACKS || tables->stacks.forks.len >= PART_FORKS ||
	       tables->frames >= PART_FRAMES || tables->contexts.keys.len >= PART_CONTEXTS ||
	       tables->images.len >= PART_IMAGES || tables->domains >= PART_DOMAINS ||
	       tables->notes.keys.len >= PART_NOTES || tables->evidence >= PART_EVIDENCE ||
	       tables->definition_bytes >= PART_DEFINITION_BYTES;
}

void writer_next_part(struct writer *writer, uint64_t time)
{
	end_part(writer, time, ENDING_CONTINUED);
	tables_deinit(&writer->tables);
	writer->chunks.part++;
	writer->first_frame = 1;
}

void writer_pin_notes(struct writer *writer)
{
	vec_each(note, &writer->tables.notes.keys)
		if (!intern_add(&writer->pinned_notes, note->bytes, note->size))
			out_of_memory(writer);
}

void writer_begin_file(struct writer *writer, int fd, uint64_t time)
{
	uint32_t part = writer->chunks.part;

	/* With an error set, this empties the buffers and writes nothing. */
	out_of_memory(writer);
	flush_all(writer);
	error_destroy(writer->error);
	tables_deinit(&writer->tables);
	chunk_writer_deinit(&writer->chunks);
	writer->error = chunk_writer_init(&writer->chunks, fd);
	writer->chunks.part = part + 1;
	writer->first_frame = 1;
	writer->machine.start_time = time;
	vec_each(key, &writer->pinned_notes.keys) {
		const struct note note = note_unpack(key->bytes);

		writer_add_note(writer, &note);
	}
}

struct error *writer_finish(struct writer *writer, uint64_t time, enum ending ending)
{
	end_part(writer, time, ending);
	return copy_error(writer);
}

struct chunk_position writer_position(const struct writer *writer)
{
	const struct chunk_writer *chunks = &writer->chunks;

	return (struct chunk_position){ chunks->recording_id, chunks->part, chunks->sequence };
}

uint64_t writer_bytes_written(const struct writer *writer)
{
	return writer->chunks.written;
}
