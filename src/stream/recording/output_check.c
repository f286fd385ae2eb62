/* What a file is, and so whether an output may take its place. */
#include <xprof/stream/output.h>

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <xprof/base/io.h>

#include "archive_format.h"
#include "output_check.h"

/* Steps from header to header, as far as they are intact and of one recording if that is asked. */
static struct error *walk_chunks(int fd, bool of_one, uint64_t *end, bool *has_files)
{
	struct chunk_header header;
	uint32_t id = 0;
	size_t got;

	*has_files = false;
	for (*end = 0; !*has_files; *end += sizeof(header) + header.stored_size) {
		TRY(read_at(fd, *end, &header, sizeof(header), &got));
		if (got < sizeof(header) || header.header_hash != chunk_header_hash(&header) ||
		    (of_one && *end && header.recording_id != id))
			break;
		id = header.recording_id;
		*has_files = header.kind == CHUNK_FILE;
	}
	return NULL;
}

struct error *output_verify_recording(const struct output *output)
{
	struct stat status;
	uint64_t end;
	bool has_files;

	if (output->is_direct)
		return NULL;
	if (fstat(output->fd, &status) < 0)
		return error_system(errno, "cannot read %s", output->path);
	TRY(walk_chunks(output->fd, true, &end, &has_files));
	if (end == (uint64_t)status.st_size && status.st_size == lseek(output->fd, 0, SEEK_CUR))
		return NULL;
	return error_new("%s was cut or written over during the run, and the recording is damaged; "
			 "choose another name with -o",
			 output->path);
}

static bool starts_with(const char *start, const char *magic)
{
	return strncmp(start, magic, strlen(magic)) == 0;
}

static bool is_binary(const char *start, size_t size, mode_t mode)
{
	const size_t boot_magic_at = 0x202; /* in a bzImage */

	return starts_with(start, ELFMAG) || starts_with(start, "!<arch>\n") ||
	       (starts_with(start, "MZ") && memchr(start, 0, size)) ||
	       (starts_with(start, "#!") && mode & S_IXUSR) ||
	       starts_with(start + boot_magic_at, "HdrS");
}

struct error *file_classify(const char *path, enum file_class *class)
{
	AUTO_CLOSE int fd = -1;
	char start[1024] = "";
	struct stat status;
	bool is_recording, has_files;
	uint64_t end;
	size_t got;

	*class = FILE_ABSENT;
	if (lstat(path, &status) < 0)
		return errno == ENOENT ? NULL : error_system(errno, "cannot create %s", path);
	*class = S_ISDIR(status.st_mode) ? FILE_FOLDER : FILE_OTHER;
	if (!S_ISREG(status.st_mode))
		return NULL;

	struct error *error = open_regular(path, &fd) ?: read_at(fd, 0, start, sizeof(start), &got);

	if (error && error->errnum == EACCES) {
		error_destroy(error);
		*class = FILE_UNREADABLE;
		return NULL;
	}
	if (error)
		return error_advise(error_wrap(error, "%s", path), "choose another name with -o");
	if (!lock_file(fd, LOCK_SH))
		*class = FILE_BUSY;
	else if (!got)
		*class = FILE_EMPTY;
	else if (is_binary(start, got, status.st_mode))
		*class = FILE_BINARY;
	else if (starts_with(start, "PERFILE2") || starts_with(start, "2ELIFREP"))
		*class = FILE_OF_PERF;
	if (*class != FILE_OTHER)
		return NULL;
	TRY(looks_like_recording(path, &is_recording));
	TRY(walk_chunks(fd, false, &end, &has_files));
	if (is_recording)
		*class = has_files ? FILE_ARCHIVE : FILE_RECORDING;
	return NULL;
}

static bool keeps_old(enum output_kind kind)
{
	return kind == OUTPUT_RECORDING || kind == OUTPUT_ARCHIVE;
}

static const char *objection(enum file_class class, enum output_kind kind)
{
	switch (class) {
	case FILE_ABSENT:
		return NULL;
	case FILE_FOLDER:
		return "is a folder, not a file,";
	case FILE_BUSY:
		return "is being written by another xprof";
	case FILE_BINARY:
		return "is a binary";
	case FILE_OF_PERF:
		return "is a recording of perf's";
	case FILE_ARCHIVE:
		return kind == OUTPUT_ARCHIVE ? NULL : "is an archive";
	case FILE_RECORDING:
		return keeps_old(kind) ? NULL : "is a recording";
	case FILE_UNREADABLE: /* such as root's recording, which is only renamed */
		return keeps_old(kind) ? NULL : "cannot be read, so it may be a recording,";
	default:
		return kind == OUTPUT_NEW ? "exists" : NULL;
	}
}

struct error *check_target(const char *path, const char *target, enum output_kind kind,
			   enum file_class *class)
{
	AUTO_BUFFER struct buffer old = { 0 };
	enum file_class of_old;

	TRY(file_classify(target, class));
	if (objection(*class, kind))
		return error_new("%s %s and will not be overwritten; give -o another name", path,
				 objection(*class, kind));
	if (!keeps_old(kind) || *class == FILE_ABSENT || *class == FILE_EMPTY)
		return NULL;
	buffer_printf(&old, "%s" OLD_SUFFIX, target);
	TRY(file_classify(buffer_string(&old), &of_old));
	if (!objection(of_old, kind))
		return NULL;
	return error_new("%s cannot be kept, as %s %s and stays; choose another name with -o", path,
			 buffer_string(&old), objection(of_old, kind));
}

static bool is_same_file(const char *path, const struct stat *file)
{
	struct stat status;

	return stat(path, &status) == 0 && status.st_dev == file->st_dev &&
	       status.st_ino == file->st_ino;
}

struct error *output_check_input(const char *path, enum output_kind kind, const char *input)
{
	AUTO_BUFFER struct buffer old = { 0 };
	struct stat status;

	if (!input || stat(input, &status) < 0 || !S_ISREG(status.st_mode))
		return NULL;
	buffer_printf(&old, "%s" OLD_SUFFIX, path);
	if (is_same_file(path, &status))
		return error_new("%s is an input and will not be overwritten; give -o another name",
				 path);
	if (keeps_old(kind) && is_same_file(buffer_string(&old), &status))
		return error_new("writing %s would replace the input; give -o another name", path);
	return NULL;
}
