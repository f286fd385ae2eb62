/* Finds a recording's intact chunks, past any damage, and decompresses them. */
#include "chunk_reader.h"

#include <errno.h>
#include <sys/stat.h>

#include <xprof/base/io.h>

#define SCAN_BYTES (64U << 10)
#define PERF_MAGIC "PERFILE2"

static bool header_is_intact(const struct chunk_header *header)
{
	return memcmp(header->magic, CHUNK_MAGIC, CHUNK_MAGIC_BYTES) == 0 &&
	       header->header_hash == chunk_header_hash(header);
}

/* The first intact header that starts in [from, before); chunk->offset is size if there is none. */
static struct error *find_header(const struct chunk_reader *chunks, uint64_t from, uint64_t before,
				 struct chunk *chunk)
{
	const size_t header_size = sizeof(chunk->header);
	uint8_t window[SCAN_BYTES];

	/* The first read is small because, short of damage, the header is right there. */
	for (size_t step = header_size; from < before; step = sizeof(window)) {
		size_t got;

		TRY(read_at(chunks->fd, from, window, MIN(step, chunks->size - from), &got));
		if (got < header_size)
			break;
		for (size_t at = 0; at + header_size <= got; at++) {
			if (window[at] != (uint8_t)CHUNK_MAGIC[0])
				continue;
			memcpy(&chunk->header, window + at, header_size);
			chunk->offset = from + at;
			if (header_is_intact(&chunk->header))
				return NULL;
		}
		from += got - header_size + 1;
	}
	chunk->offset = chunks->size;
	return NULL;
}

static struct error *not_a_recording(const struct chunk_reader *chunks)
{
	char start[CHUNK_MAGIC_BYTES] = "";
	size_t got;

	TRY(read_at(chunks->fd, 0, start, sizeof(start), &got));
	if (!got)
		return error_new("the file is empty; make a recording with xprof record");
	if (memcmp(start, CHUNK_MAGIC, got) == 0)
		return error_new("the recording is damaged or cut short before any of its data");
	if (memcmp(start, PERF_MAGIC, sizeof(start)) == 0)
		return error_new("not an xprof recording but perf's; convert it with xprof import");
	return error_new("not an xprof recording; make one with xprof record");
}

static struct error *open_file(struct chunk_reader *chunks, const char *path, bool *has_header)
{
	struct stat status;
	struct chunk first;

	TRY(open_regular(path, &chunks->fd));
	if (fstat(chunks->fd, &status) < 0)
		return error_system(errno, "cannot read");
	chunks->size = (uint64_t)status.st_size;
	TRY(find_header(chunks, 0, MIN(chunks->size, 2 * (uint64_t)CHUNK_MAX_BYTES), &first));
	*has_header = first.offset != chunks->size;
	return NULL;
}

bool starts_as_recording(const void *bytes, size_t size)
{
	return size >= CHUNK_MAGIC_BYTES && (memcmp(bytes, CHUNK_MAGIC, CHUNK_MAGIC_BYTES) == 0 ||
					     memcmp(bytes, PERF_MAGIC, CHUNK_MAGIC_BYTES) == 0);
}

struct error *looks_like_recording(const char *path, bool *out)
{
	CLEANUP(chunk_reader_deinit) struct chunk_reader chunks = { .fd = -1 };
	char start[CHUNK_MAGIC_BYTES] = "";
	size_t got;
	struct error *error = open_file(&chunks, path, out);

	if (!error)
		error = read_at(chunks.fd, 0, start, sizeof(start), &got);
	if (error)
		return error_wrap(error, "%s", path);
	*out |= starts_as_recording(start, got);
	return NULL;
}

struct error *chunk_reader_init(struct chunk_reader *chunks, const char *path,
				struct damage *damage)
{
	bool has_header = false;

	*chunks = (struct chunk_reader){ .fd = -1, .damage = damage, .zstd = ZSTD_createDCtx() };
	TRY_ALLOC(chunks->zstd);
	TRY(open_file(chunks, path, &has_header));
	return has_header ? NULL : not_a_recording(chunks);
}

void chunk_reader_deinit(struct chunk_reader *chunks)
{
	close_fd(&chunks->fd);
	ZSTD_freeDCtx(chunks->zstd);
	buffer_deinit(&chunks->stored);
	buffer_deinit(&chunks->raw);
}

static struct error *read_stored(struct chunk_reader *chunks, const struct chunk *chunk,
				 bool *intact)
{
	const struct chunk_header *header = &chunk->header;
	uint64_t start = chunk->offset + sizeof(*header);
	size_t got;

	*intact = false;
	if (header->stored_size > CHUNK_MAX_BYTES || header->raw_size > CHUNK_MAX_BYTES ||
	    header->stored_size > chunks->size - start)
		return NULL;
	TRY_ALLOC(buffer_room(&chunks->stored, header->stored_size));
	TRY(read_at(chunks->fd, start, chunks->stored.data, header->stored_size, &got));
	*intact = got == header->stored_size &&
		  chunk_payload_hash(chunks->stored.data, got) == header->payload_hash;
	return NULL;
}

static struct error *check_readable(const struct chunk_header *header)
{
	if (header->version != FORMAT_VERSION ||
	    (header->incompatible_flags & ~KNOWN_INCOMPATIBLE_FLAGS))
		return error_new(
			"the recording needs a newer xprof (format version %u, features %#x)",
			header->version, header->incompatible_flags);
	return NULL;
}

/* Whether the bytes from offset to the end are the start of a chunk that was never completed. */
static struct error *is_torn_tail(const struct chunk_reader *chunks, bool *torn)
{
	struct chunk_header header = { 0 };
	uint64_t left = chunks->size - chunks->offset;
	size_t got;

	TRY(read_at(chunks->fd, chunks->offset, &header, MIN(sizeof(header), left), &got));
	if (got < sizeof(header))
		*torn = memcmp(header.magic, CHUNK_MAGIC, MIN(got, CHUNK_MAGIC_BYTES)) == 0;
	else
		*torn = header_is_intact(&header) && sizeof(header) + header.stored_size > left;
	return NULL;
}

static struct error *account_for_tail(struct chunk_reader *chunks)
{
	bool torn;

	if (chunks->offset == chunks->size)
		return NULL;
	TRY(is_torn_tail(chunks, &torn));
	chunks->damage->unfinished |= torn;
	if (!torn) {
		chunks->damage->places++;
		chunks->damage->bytes += chunks->size - chunks->offset;
	}
	chunks->offset = chunks->size;
	return NULL;
}

struct error *chunk_next(struct chunk_reader *chunks, struct chunk *chunk, bool *found)
{
	const struct chunk_header *header = &chunk->header;
	const struct chunk_header *previous = &chunks->previous;
	uint64_t wasted = 0;

	for (uint64_t from = chunks->offset;;) {
		bool same_recording, repeated;

		*found = false;
		TRY(find_header(chunks, from, chunks->size, chunk));
		if (chunk->offset == chunks->size)
			return account_for_tail(chunks);
		TRY(check_readable(header));
		TRY(read_stored(chunks, chunk, found));

		/* Bytes may be missing inside the payload, so the search goes on within it. */
		from = chunk->offset + sizeof(*header);
		wasted += *found ? 0 : MIN(header->stored_size, chunks->size - from);
		if (wasted > 8 * chunks->size)
			return error_new(
				"the file is a mass of overlapping chunks, not a recording");

		/* A chunk that appears twice must not have its samples counted twice. */
		same_recording =
			previous->version && header->recording_id == previous->recording_id;
		repeated = same_recording && header->sequence <= previous->sequence;
		if (!*found || repeated)
			continue;

		if (chunk->offset != chunks->offset ||
		    header->sequence != (same_recording ? previous->sequence + 1 : 0)) {
			chunks->damage->places++;
			chunks->damage->bytes += chunk->offset - chunks->offset;
		}
		chunks->previous = *header;
		chunks->offset = from + header->stored_size;
		return NULL;
	}
}

struct error *chunk_load(struct chunk_reader *chunks, const struct chunk *chunk,
			 struct cursor *payload)
{
	const struct chunk_header *header = &chunk->header;
	bool intact;

	TRY(read_stored(chunks, chunk, &intact));
	TRY_ALLOC(buffer_room(&chunks->raw, header->raw_size));
	*payload = cursor_over(chunks->raw.data, header->raw_size);
	if (!intact ||
	    ZSTD_decompressDCtx(chunks->zstd, chunks->raw.data, header->raw_size,
				chunks->stored.data, header->stored_size) != header->raw_size)
		cursor_fail(payload);
	return NULL;
}
