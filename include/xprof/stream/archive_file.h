/* Recordings followed by files, as "Archives" in docs/format.md specifies. */
#pragma once

#include <xprof/base/error.h>
#include <xprof/stream/writer.h>

#define ARCHIVED_MAX_BYTES (UINT64_C(4) << 30)

/* One file may have several. */
enum file_role {
	ROLE_CODE = 1 << 0,
	ROLE_DEBUG = 1 << 1,
	ROLE_SOURCE = 1 << 2,
};

struct archived_file {
	uint32_t roles;
	struct build_id build_id; /* of a source file: that of the image built from it */
	const char *path;	  /* a label: it is never opened */
	uint64_t size;
	uint64_t modified; /* nanoseconds since 1970 */
};

struct archive_writer;

/* The files follow a recording that has been written to fd. */
MUST_CHECK struct error *archive_writer_create(int fd, struct chunk_position after,
					       struct archive_writer **out);
void archive_writer_destroy(struct archive_writer *writer);
DEFINE_CLEANUP(archive_writer)

/* The contents are read from fd, or if that is -1 from bytes. */
MUST_CHECK struct error *archive_add_file(struct archive_writer *writer,
					  const struct archived_file *file, int fd,
					  const void *bytes);

struct archive;

/* Lists the files. A plain recording is an archive with none. */
MUST_CHECK struct error *archive_open(const char *path, struct archive **out);
void archive_destroy(struct archive *archive);
DEFINE_CLEANUP(archive)

/*
 * *fd is a copy in memory, with the time of the original, or -1 if there is no intact file of that
 * role and build. path is NULL but for a source file. *label lasts as long as the archive.
 */
MUST_CHECK struct error *archive_extract(struct archive *archive, enum file_role role,
					 const struct build_id *id, const char *path, int *fd,
					 const char **label);
