/* Lists the files in an archive, and unpacks one on demand. */
#include <xprof/stream/archive_file.h>

#include <errno.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <xprof/base/arena.h>
#include <xprof/base/io.h>

#include "archive_format.h"
#include "chunk_reader.h"

struct member {
	struct archived_file file;
	size_t first, count; /* of the archive's contents */
};

struct archive {
	struct chunk_reader chunks;
	struct damage damage;
	VEC(struct member) members;
	VEC(struct chunk) contents;
	struct arena paths;
};

void archive_destroy(struct archive *archive)
{
	if (!archive)
		return;
	chunk_reader_deinit(&archive->chunks);
	vec_deinit(&archive->members);
	vec_deinit(&archive->contents);
	arena_deinit(&archive->paths);
	free(archive);
}

/* The body of the chunk's first record of that type. It has failed if there is none. */
static struct error *load_record(struct archive *archive, const struct chunk *chunk, uint64_t type,
				 struct cursor *body)
{
	struct cursor payload;

	TRY(chunk_load(&archive->chunks, chunk, &payload));
	while (payload.left) {
		uint64_t found = cursor_varint(&payload);

		*body = cursor_slice(&payload, cursor_varint(&payload));
		if (found == type)
			return NULL;
	}
	*body = (struct cursor){ .failed = true };
	return NULL;
}

static struct error *add_member(struct archive *archive, const struct chunk *chunk, bool *added)
{
	struct member member = { .first = archive->contents.len };
	struct archived_file *file = &member.file;
	struct cursor body;

	TRY(load_record(archive, chunk, RECORD_FILE, &body));
	file->roles = cursor_bounded(&body, UINT32_MAX);
	file->build_id.size = (uint8_t)cursor_bounded(&body, BUILD_ID_MAX);
	cursor_read(&body, file->build_id.size, file->build_id.bytes);

	struct cursor path = cursor_slice(&body, cursor_bounded(&body, STRING_MAX_BYTES));

	file->size = cursor_varint(&body);
	file->modified = cursor_varint(&body);
	*added = !body.failed && file->size <= ARCHIVED_MAX_BYTES &&
		 archive->members.len < MAX_ARCHIVED_FILES &&
		 archive->paths.total < PART_MAX_STRING_BYTES;
	if (!*added)
		return NULL;
	file->path = arena_copy(&archive->paths, path.at, path.left);
	TRY_ALLOC(file->path && vec_push(&archive->members, member));
	return NULL;
}

struct error *archive_open(const char *path, struct archive **out)
{
	CLEANUP(archive_destroyp) struct archive *archive = calloc(1, sizeof(*archive));

	TRY_ALLOC(archive);
	TRY(chunk_reader_init(&archive->chunks, path, &archive->damage));
	for (bool in_file = false;;) {
		const struct chunk_header before = archive->chunks.previous;
		struct chunk chunk;
		bool found;

		TRY(chunk_next(&archive->chunks, &chunk, &found));
		if (!found)
			break;
		in_file &= chunk.header.kind == CHUNK_CONTENTS &&
			   chunk.header.recording_id == before.recording_id &&
			   chunk.header.sequence == before.sequence + 1;
		if (in_file) {
			TRY_ALLOC(vec_push(&archive->contents, chunk));
			archive->members.data[archive->members.len - 1].count++;
		} else if (chunk.header.kind == CHUNK_FILE) {
			TRY(add_member(archive, &chunk, &in_file));
		}
	}
	*out = TAKE(archive);
	return NULL;
}

/* Leaves *out alone if the file is not whole. */
static struct error *extract(struct archive *archive, const struct member *member, int *out)
{
	AUTO_CLOSE int fd = memfd_create("archived", MFD_CLOEXEC);
	const struct timespec time = ns_timespec(member->file.modified);
	uint64_t left = member->file.size;

	if (fd < 0)
		return error_system(errno, "cannot unpack %s", member->file.path);
	for (size_t i = 0; i < member->count; i++) {
		struct cursor body;

		TRY(load_record(archive, &archive->contents.data[member->first + i],
				RECORD_CONTENTS, &body));

		struct cursor bytes = cursor_slice(&body, cursor_varint(&body));

		if (bytes.failed || bytes.left > left)
			return NULL;
		TRY(write_all(fd, bytes.at, bytes.left));
		left -= bytes.left;
	}
	if (futimens(fd, (struct timespec[]){ time, time }) < 0 || lseek(fd, 0, SEEK_SET) < 0)
		return error_system(errno, "cannot unpack %s", member->file.path);
	if (!left)
		*out = take_fd(&fd);
	return NULL;
}

struct error *archive_extract(struct archive *archive, enum file_role role,
			      const struct build_id *id, const char *path, int *fd,
			      const char **label)
{
	*fd = -1;
	vec_each(member, &archive->members) {
		const struct archived_file *file = &member->file;

		if (!(file->roles & role) || !build_id_equal(&file->build_id, id) ||
		    (path && strcmp(file->path, path) != 0))
			continue;
		TRY(extract(archive, member, fd));
		*label = file->path;
		if (*fd >= 0)
			break;
	}
	return NULL;
}
