/* Parses perf maps and jitdumps, and bounds the time at which each entry was written. */
#include "jit_file.h"

#include <ctype.h>
#include <errno.h>
#include <sys/stat.h>
#include <xxhash.h>

#include <xprof/base/cursor.h>
#include <xprof/base/io.h>

#define MAX_RECORD_HEAD_BYTES 8192
#define PERF_MAP_MAX_BYTES (UINT64_C(1) << 30)
#define BLOCK_BYTES (64U << 10)
#define CUT_LINE_BYTES 4096 /* what is kept of one that is longer than a block */
#define BUFFER_UNIT 512	    /* writers' buffers are multiples of it */
#define CUT_MARK "..."
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

#define JITDUMP_MAGIC 0x4a695444
#define JITDUMP_HEADER_BYTES 40
#define JITDUMP_RECORD_BYTES 16 /* the least */
#define JITDUMP_COUNTS_CYCLES 1 /* a flag: its times are not the clock's */

enum jitdump_record {
	JITDUMP_LOAD,
	JITDUMP_MOVE,
	JITDUMP_UNWINDING = 4,
};

/* When the entries that are new were announced. */
struct growth {
	uint64_t size;
	uint64_t not_before, known_by;
	uint64_t written; /* the last of their bytes, at the earliest */
	uint64_t now;
	bool was_modified;
};

void jit_file_deinit(struct jit_file *file)
{
	close_fd(&file->fd);
	buffer_deinit(&file->frames);
	jit_table_deinit(&file->table);
}

struct error *jit_file_stat(int fd, struct jit_file_status *status)
{
	struct stat found;

	if (fstat(fd, &found) < 0)
		return error_system(errno, "cannot read");

	const uint64_t wall = clock_ns(CLOCK_REALTIME), modified = timespec_ns(found.st_mtim);

	*status = (struct jit_file_status){ (uint64_t)found.st_size, modified,
					    wall - MIN(wall, modified) };
	return NULL;
}

static struct error *read_part(const struct jit_file *file, uint64_t offset, void *to, size_t size,
			       size_t *got)
{
	return file->reader ? file->reader->read(file->reader, offset, to, size, got)
			    : read_at(file->fd, offset, to, size, got);
}

static struct error *measure(struct jit_file *file, struct growth *growth)
{
	struct jit_file_status status;

	TRY(file->reader ? file->reader->stat(file->reader, &status)
			 : jit_file_stat(file->fd, &status));

	uint64_t now = monotonic_ns();
	uint64_t written = now - MIN(now, status.age);

	*growth = (struct growth){ .size = status.size,
				   .not_before = MIN(file->settled_at, written),
				   .known_by = MIN(now, written + FILE_TIME_LAG) + 1,
				   .written = written,
				   .now = now,
				   .was_modified = status.modified != file->modified };
	file->modified = status.modified;
	return NULL;
}

static bool parse_hex(char **text, uint64_t *value)
{
	*text += strspn(*text, " \t");
	if (!isxdigit((unsigned char)**text))
		return false;
	*value = strtoull(*text, text, 16);
	return **text == ' ' || **text == '\t';
}

static struct error *add_line(struct jit_file *file, char *line, struct jit_function function)
{
	if (strncmp(line, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) == 0)
		line += strlen(BYTE_ORDER_MARK);
	if (!parse_hex(&line, &function.start) || !parse_hex(&line, &function.size))
		return NULL;
	line += strspn(line, " \t");
	for (size_t length = strlen(line); length && isspace((unsigned char)line[length - 1]);)
		line[--length] = '\0';
	function.name = line;
	return jit_table_add(&file->table, function);
}

static uint64_t hash_tail(const struct jit_file *file)
{
	char tail[1024];
	size_t size = MIN(file->offset, sizeof(tail)), got = 0;

	error_destroy(read_part(file, file->offset - size, tail, size, &got));
	return XXH3_64bits(tail, got);
}

/* Takes the whole lines of one block. *more is false once there are none. */
static struct error *read_lines(struct jit_file *file, const struct growth *growth, bool is_last,
				char *block, bool *more)
{
	const struct jit_function announced = { .not_before = growth->not_before,
						.known_by = growth->known_by };
	char *line = block;
	size_t got;

	TRY(read_part(file, file->offset, block, MIN(growth->size - file->offset, BLOCK_BYTES),
		      &got));
	if (got && is_last && file->offset + got == growth->size && block[got - 1] != '\n') {
		/* The rest of the name may be in a buffer that was never written. */
		const char *ending = growth->size % BUFFER_UNIT ? "\n" : CUT_MARK "\n";

		got = (size_t)(stpcpy(block + got, ending) - block);
	}
	for (char *end; (end = memchr(line, '\n', got - (size_t)(line - block))); line = end + 1) {
		*end = '\0';
		if (!file->is_in_long_line)
			TRY(add_line(file, line, announced));
		file->is_in_long_line = false;
	}
	if (line == block && got == BLOCK_BYTES) {
		memcpy(block + CUT_LINE_BYTES, CUT_MARK, sizeof(CUT_MARK));
		if (!file->is_in_long_line)
			TRY(add_line(file, block, announced));
		file->is_in_long_line = true;
		line += got;
	}
	file->offset += (size_t)(line - block);
	*more = line > block && file->offset < growth->size;
	return NULL;
}

struct error *perf_map_read(struct jit_file *file, bool is_last)
{
	struct growth growth;

	TRY(measure(file, &growth));
	if (growth.size - MIN(growth.size, file->offset) > PERF_MAP_MAX_BYTES)
		return error_new("it is larger than 1 GiB");
	if (growth.size < file->offset ||
	    (growth.was_modified && hash_tail(file) != file->tail_hash))
		file->offset = 0;
	file->is_in_long_line &= file->offset != 0;
	if (growth.written < file->stale_until && growth.size > file->offset) {
		file->offset = growth.size;
		file->tail_hash = hash_tail(file);
	}
	if (growth.size == file->offset)
		return NULL;

	AUTO_FREE char *block = malloc(BLOCK_BYTES + sizeof(CUT_MARK "\n"));

	TRY_ALLOC(block);
	for (bool more = true; more;)
		TRY(read_lines(file, &growth, is_last, block, &more));
	file->tail_hash = hash_tail(file);
	if (file->offset >= growth.size)
		file->settled_at = growth.written;
	return NULL;
}

static struct error *read_jitdump_header(struct jit_file *file)
{
	uint8_t bytes[JITDUMP_HEADER_BYTES];
	size_t got;

	TRY(read_part(file, 0, bytes, sizeof(bytes), &got));

	struct cursor header = cursor_over(bytes, got);
	uint32_t magic = cursor_u32(&header);

	cursor_u32(&header); /* the version */

	uint32_t size = cursor_u32(&header);

	cursor_take(&header, 20); /* the machine, the pid and the time */
	if (cursor_u64(&header) & JITDUMP_COUNTS_CYCLES)
		file->has_times = false;
	if (header.failed || !magic)
		return NULL;
	if (magic != JITDUMP_MAGIC || size < sizeof(bytes))
		return error_new("it is not a jitdump file");
	file->offset = size;
	return NULL;
}

static struct error *add_record(struct jit_file *file, const struct growth *growth, uint32_t type,
				struct cursor body)
{
	struct jit_function function = { .not_before = growth->not_before,
					 .known_by = growth->known_by };
	uint64_t time = cursor_u64(&body);

	/* A writer may have used another clock without saying so. */
	if (file->has_times && time && time <= growth->now)
		function.not_before = function.known_by = time;
	cursor_take(&body, 16); /* the pid, the tid and the address again */
	function.start = cursor_u64(&body);
	if (type == JITDUMP_MOVE) {
		bool unsure;
		const struct jit_function *moved =
			jit_table_find(&file->table, function.start, function.known_by, &unsure);

		function.name = moved ? moved->name : "";
		function.frames = moved ? moved->frames : NULL;
		function.frames_size = moved ? moved->frames_size : 0;
		function.start = cursor_u64(&body);
	}
	function.size = cursor_u64(&body);
	cursor_u64(&body); /* its number */
	if (type == JITDUMP_LOAD) {
		function.name = cursor_string(&body);
		function.frames = file->frames.data;
		function.frames_size = (uint32_t)file->frames.len;
		file->frames.len = 0;
	}
	return body.failed || type > JITDUMP_MOVE ? NULL : jit_table_add(&file->table, function);
}

/* It is for the next function that is loaded. The index at its end is not needed. */
static void keep_frames(struct jit_file *file, struct cursor body)
{
	cursor_u64(&body); /* the time */

	const uint64_t size = cursor_u64(&body), index_size = cursor_u64(&body);

	cursor_u64(&body); /* how much of it is mapped */

	const struct cursor frames = cursor_slice(&body, size - index_size);

	file->frames.len = 0;
	if (frames.left)
		buffer_append(&file->frames, frames.at, frames.left);
}

struct error *jitdump_read(struct jit_file *file)
{
	struct growth growth;
	uint8_t bytes[MAX_RECORD_HEAD_BYTES]; /* the code, which follows the name, is not needed */

	TRY(measure(file, &growth));
	if (!file->offset)
		TRY(read_jitdump_header(file));
	while (file->offset && file->offset < growth.size) {
		size_t got;

		TRY(read_part(file, file->offset, bytes, sizeof(bytes), &got));

		struct cursor record = cursor_over(bytes, got);
		uint32_t type = cursor_u32(&record);
		uint32_t size = cursor_u32(&record);

		/* The rest has not been written yet. */
		if (record.failed || size < JITDUMP_RECORD_BYTES ||
		    size > growth.size - file->offset)
			break;
		/* That ends a name which is too long. */
		if (type == JITDUMP_LOAD && size > got && got == sizeof(bytes))
			memcpy(bytes + got - sizeof(CUT_MARK), CUT_MARK, sizeof(CUT_MARK));
		record = cursor_slice(&record, MIN(size, got) - 8);
		if (type == JITDUMP_UNWINDING)
			keep_frames(file, record);
		else
			TRY(add_record(file, &growth, type, record));
		file->offset += size;
		if (file->offset == growth.size)
			file->settled_at = growth.written;
	}
	return NULL;
}
