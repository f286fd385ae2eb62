/* Reads a perf.data's layout and records, from a mapping or a pipe, and unpacks zstd. */
#include "perf_file.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <xprof/base/io.h>

#define READ_BYTES (256U << 10)
#define KEPT_BYTES (64U << 20)
#define RELEASE_BYTES (8U << 20)
#define RECORDS_AHEAD 4
#define LARGE_RECORD_BYTES 4096
#define SECTION_MAX_BYTES (64U << 20)
#define PIPE_HEADER_BYTES 16
#define FEATURE_WORDS 4
#define EVENT_UPDATE_NAME 2

enum {
	RECORD_HEADER_ATTR = 64,
	RECORD_HEADER_TRACING_DATA = 66,
	RECORD_HEADER_BUILD_ID = 67,
	RECORD_AUXTRACE = 71,
	RECORD_EVENT_UPDATE = 78,
	RECORD_HEADER_FEATURE = 80,
	RECORD_COMPRESSED = 81,
	RECORD_COMPRESSED2 = 83,
};

struct file_section {
	uint64_t offset, size;
};

struct file_header {
	uint64_t attr_size;
	struct file_section attrs, data, event_types;
	uint64_t features[FEATURE_WORDS];
};

static size_t waiting(const struct read_buffer *input)
{
	return input->bytes.len - input->used;
}

static uint8_t *make_room(struct read_buffer *input)
{
	if (input->used)
		memmove(input->bytes.data, input->bytes.data + input->used, waiting(input));
	input->bytes.len = waiting(input);
	input->used = 0;
	return buffer_room(&input->bytes, READ_BYTES);
}

/* Reads until size bytes are waiting, or the data ends. */
static struct error *fill(struct perf_file *file, size_t size)
{
	while (waiting(&file->plain) < size && file->data_left && !file->mapping) {
		uint8_t *room = make_room(&file->plain);

		TRY_ALLOC(room);
		ssize_t count =
			TEMP_FAILURE_RETRY(read(file->fd, room, MIN(READ_BYTES, file->data_left)));

		if (count < 0)
			return error_system(errno, "cannot read");
		if (!count)
			break;
		file->plain.bytes.len += (size_t)count;
		if (file->data_left != UINT64_MAX)
			file->data_left -= (uint64_t)count;
	}
	return NULL;
}

static struct error *skip(struct perf_file *file, uint64_t size)
{
	while (size) {
		TRY(fill(file, 1));

		size_t step = MIN(size, waiting(&file->plain));

		if (!step)
			break;
		file->plain.used += step;
		size -= step;
	}
	return NULL;
}

/* *bytes has failed if the section does not lie in the file. */
static struct error *read_section(int fd, struct file_section section, struct buffer *store,
				  struct cursor *bytes)
{
	size_t got = 0;

	if (section.size <= SECTION_MAX_BYTES && section.offset <= INT64_MAX / 2) {
		TRY_ALLOC(buffer_room(store, section.size));
		TRY(read_at(fd, section.offset, store->data, section.size, &got));
	}
	*bytes = cursor_over(store->data, got);
	if (got != section.size)
		cursor_fail(bytes);
	return NULL;
}

static struct error *read_events(struct perf_file *file, const struct file_header *header)
{
	AUTO_BUFFER struct buffer attr_store = { 0 };
	AUTO_BUFFER struct buffer id_store = { 0 };
	uint64_t ids_read = 0;
	struct cursor attrs, ids;

	TRY(read_section(file->fd, header->attrs, &attr_store, &attrs));
	while (attrs.left && ids_read <= SECTION_MAX_BYTES) {
		struct cursor attr =
			cursor_slice(&attrs, header->attr_size - sizeof(struct file_section));
		struct file_section section;

		cursor_read(&attrs, sizeof(section), &section);
		TRY(read_section(file->fd, section, &id_store, &ids));
		TRY(perf_header_add_event(&file->header, attr, ids));
		ids_read += ids.left;
	}
	if (attrs.failed || attrs.left || !file->header.events.len)
		return error_new("its list of events is damaged or cut short");
	return NULL;
}

/* A table of them follows the data, one for each bit that is set. */
static struct error *read_features(struct perf_file *file, const struct file_header *header)
{
	AUTO_BUFFER struct buffer store = { 0 };
	struct file_section entry = { header->data.offset + header->data.size, sizeof(entry) };

	for (uint64_t feature = 0; feature < 64 * FEATURE_WORDS; feature++) {
		struct file_section section;
		struct cursor bytes;

		if (!(header->features[feature / 64] >> feature % 64 & 1))
			continue;
		TRY(read_section(file->fd, entry, &store, &bytes));
		entry.offset += sizeof(entry);
		cursor_read(&bytes, sizeof(section), &section);
		if (bytes.failed || !perf_feature_is_wanted(feature))
			continue;
		TRY(read_section(file->fd, section, &store, &bytes));
		TRY(perf_header_add_feature(&file->header, feature, bytes));
	}
	return NULL;
}

/* Most of a file with copies of stacks is never looked at, so it is not read. */
static void map_data(struct perf_file *file, struct file_section data)
{
	struct stat status;

	if (fstat(file->fd, &status) < 0 || data.offset >= (uint64_t)status.st_size)
		return;

	size_t size = (size_t)status.st_size;
	uint8_t *mapping = mmap(NULL, size, PROT_READ, MAP_PRIVATE, file->fd, 0);

	if (mapping == MAP_FAILED)
		return;
	buffer_deinit(&file->plain.bytes);
	file->mapping = mapping;
	file->mapped_size = size;
	file->plain.bytes.data = mapping + data.offset;
	file->plain.bytes.len = MIN(file->data_left, size - data.offset);
	if (data.size)
		file->data_left -= file->plain.bytes.len;
}

void perf_file_release(struct perf_file *file, const uint8_t *bytes)
{
	if (!perf_file_lends(file, bytes))
		return;
	for (; file->released + KEPT_BYTES + RELEASE_BYTES <= (size_t)(bytes - file->mapping);
	     file->released += RELEASE_BYTES)
		madvise(file->mapping + file->released, RELEASE_BYTES, MADV_DONTNEED);
}

static struct error *read_file_layout(struct perf_file *file, uint64_t header_size)
{
	struct file_header header = { 0 };
	size_t size = MIN(header_size - PIPE_HEADER_BYTES, sizeof(header));
	size_t got;

	if (lseek(file->fd, 0, SEEK_CUR) < 0)
		return error_new(
			"a perf.data file cannot be read from a pipe; give its name, or pipe "
			"perf record -o -");
	TRY(read_at(file->fd, PIPE_HEADER_BYTES, &header, size, &got));
	if (got < offsetof(struct file_header, event_types) || header.data.offset > INT64_MAX)
		return error_new("its header is damaged or cut short");
	TRY(read_events(file, &header));
	if (header.data.size)
		TRY(read_features(file, &header));
	else
		file->why_incomplete = NOTE_PERF_DATA_UNFINISHED;
	if (file->header.is_folder)
		return error_new(
			"it is part of a folder made with --threads; convert that with perf "
			"inject first");

	file->plain.bytes.len = file->plain.used = 0;
	file->data_left = header.data.size ?: UINT64_MAX;
	map_data(file, header.data);
	return lseek(file->fd, (off_t)header.data.offset, SEEK_SET) < 0
		       ? error_system(errno, "cannot read")
		       : NULL;
}

struct error *perf_file_init(struct perf_file *file, int fd)
{
	*file = (struct perf_file){ .fd = fd,
				    .header.arch = arch_by_name(""),
				    .data_left = UINT64_MAX,
				    .zstd = ZSTD_createDCtx() };
	TRY_ALLOC(file->zstd);
	TRY(fill(file, PIPE_HEADER_BYTES));

	struct cursor start = cursor_over(file->plain.bytes.data, file->plain.bytes.len);
	char magic[8];

	cursor_read(&start, sizeof(magic), magic);

	uint64_t header_size = cursor_u64(&start);

	if (memcmp(magic, "2ELIFREP", sizeof(magic)) == 0)
		return error_new("it is from a big-endian machine, which xprof cannot import");
	if (memcmp(magic, "XPROF", strlen("XPROF")) == 0)
		return error_new("it is an xprof recording already; read it with xprof report");
	if (memcmp(magic, "PERFILE2", sizeof(magic)) != 0 || header_size < PIPE_HEADER_BYTES)
		return error_new("not a perf.data; make one with perf record");
	file->plain.used = PIPE_HEADER_BYTES;
	return header_size == PIPE_HEADER_BYTES ? NULL : read_file_layout(file, header_size);
}

void perf_file_deinit(struct perf_file *file)
{
	perf_header_deinit(&file->header);
	if (file->mapping)
		munmap(file->mapping, file->mapped_size);
	else
		buffer_deinit(&file->plain.bytes);
	buffer_deinit(&file->record_copy);
	buffer_deinit(&file->unpacked.bytes);
	ZSTD_freeDCtx(file->zstd);
}

/* False if no whole record is waiting. */
static bool take(struct read_buffer *input, struct perf_event_header *record, struct cursor *body)
{
	if (waiting(input) < sizeof(*record))
		return false;
	memcpy(record, input->bytes.data + input->used, sizeof(*record));
	if (record->size < sizeof(*record) || record->size > waiting(input))
		return false;
	*body = cursor_over(input->bytes.data + input->used + sizeof(*record),
			    record->size - sizeof(*record));
	input->used += record->size;

	/* Samples with stacks are of one size, and the next headers lie too far off for the CPU. */
	size_t ahead = RECORDS_AHEAD * (size_t)record->size;

	if (record->size > LARGE_RECORD_BYTES && ahead + LARGE_RECORD_BYTES < waiting(input))
		for (int line = -1; line < 5; line++)
			__builtin_prefetch(input->bytes.data + input->used + ahead +
					   (ptrdiff_t)line * CACHE_LINE_BYTES);
	return true;
}

/* One stream runs through all the compressed records, and records straddle them. */
static struct error *unpack_more(struct perf_file *file, bool *damaged)
{
	ZSTD_outBuffer out = { make_room(&file->unpacked), READ_BYTES, 0 };

	TRY_ALLOC(out.dst);
	*damaged = ZSTD_isError(ZSTD_decompressStream(file->zstd, &out, &file->packed));
	file->unpacked.bytes.len += out.pos;
	file->zstd_has_more = file->packed.pos < file->packed.size || out.pos == out.size;
	return NULL;
}

static struct error *next_of_any_kind(struct perf_file *file, struct perf_event_header *record,
				      struct cursor *body, bool *was_packed)
{
	bool damaged = false;

	while (!(*was_packed = take(&file->unpacked, record, body))) {
		/* With this much waiting, only a record's size can be at fault. */
		damaged |= waiting(&file->unpacked) > UINT16_MAX;
		if (!damaged && file->zstd_has_more) {
			TRY(unpack_more(file, &damaged));
			continue;
		}
		TRY(fill(file, sizeof(*record)));
		if (!damaged && take(&file->plain, record, body))
			break;
		if (!damaged && waiting(&file->plain) >= sizeof(*record))
			TRY(fill(file, record->size));
		if (!damaged && take(&file->plain, record, body))
			break;
		if (damaged || waiting(&file->plain) || waiting(&file->unpacked) ||
		    (file->data_left && file->data_left != UINT64_MAX))
			file->why_incomplete = NOTE_PERF_DATA_DAMAGED;
		record->size = 0;
		break;
	}
	return NULL;
}

static struct error *add_piped_event(struct perf_file *file, struct cursor body)
{
	struct cursor peek = body;

	cursor_u32(&peek); /* the type, which the size follows */
	struct cursor attr = cursor_slice(&body, cursor_u32(&peek) ?: PERF_ATTR_SIZE_VER0);

	return perf_header_add_event(&file->header, attr, body);
}

static struct error *update_event(struct perf_header *header, struct cursor body)
{
	uint64_t kind = cursor_u64(&body);
	struct perf_file_event *event = perf_header_event_by_id(header, cursor_u64(&body));
	const char *name = cursor_string(&body);

	if (kind == EVENT_UPDATE_NAME && event && *name)
		TRY_ALLOC(event->name = arena_copy(&header->strings, name, strlen(name)));
	return NULL;
}

static struct error *handle_own_record(struct perf_file *file,
				       const struct perf_event_header *record, struct cursor body)
{
	uint64_t feature;

	switch (record->type) {
	case RECORD_HEADER_ATTR:
		return add_piped_event(file, body);
	case RECORD_HEADER_BUILD_ID:
		return perf_header_add_build_id(&file->header, record->misc, body);
	case RECORD_HEADER_FEATURE:
		feature = cursor_u64(&body);
		return perf_header_add_feature(&file->header, feature, body);
	case RECORD_EVENT_UPDATE:
		return update_event(&file->header, body);
	case RECORD_COMPRESSED2:
		body = cursor_slice(&body, cursor_u64(&body));
		__attribute__((fallthrough));
	case RECORD_COMPRESSED:
		file->packed = (ZSTD_inBuffer){ body.at, body.left, 0 };
		file->zstd_has_more = true;
		return NULL;
	case RECORD_HEADER_TRACING_DATA:
		return skip(file, ((uint64_t)cursor_u32(&body) + 7) & ~UINT64_C(7));
	case RECORD_AUXTRACE:
		return skip(file, cursor_u64(&body));
	default:
		return NULL;
	}
}

struct error *perf_file_next(struct perf_file *file, struct perf_event_header *record,
			     struct cursor *body)
{
	for (;;) {
		bool was_packed;

		TRY(next_of_any_kind(file, record, body, &was_packed));
		if (record->size && record->type != PERF_RECORD_SAMPLE &&
		    record->type < RECORD_COMPRESSED && perf_file_lends(file, body->at)) {
			file->record_copy.len = 0;
			buffer_append(&file->record_copy, body->at, body->left);
			TRY_ALLOC(!file->record_copy.failed);
			body->at = file->record_copy.data;
		}
		if (!record->size || record->type < RECORD_HEADER_ATTR ||
		    record->type == PERF_RECORD_FINISHED_ROUND)
			return NULL;

		/* Only the kernel's records are compressed. Others there could move what is being
		 * read. */
		if (!was_packed)
			TRY(handle_own_record(file, record, *body));
	}
}
