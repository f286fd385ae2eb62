/* Opens a source file safely, and checks it against the build by MD5 or by layout. */
#include "source_text.h"

#include <errno.h>
#include <sys/stat.h>

#include <xprof/base/io.h>
#include <xprof/base/tree.h>

#include "line_digest.h"

#define SOURCE_MAX_BYTES (64U << 20)

/* From libiberty, whose md5.h not every distribution installs. */
void *md5_buffer(const char *bytes, size_t size, void *digest);

/* Whoever built a program chose the paths in it, and must not be shown another's secrets. */
static struct error *open_local(const char *root, const char *path, const struct stat *debug,
				int *fd)
{
	struct stat status;

	TRY(root ? open_in_root(root, path, fd) : open_regular(path, fd));
	if (fstat(*fd, &status) < 0)
		return error_system(errno, "cannot read");
	if (!(status.st_mode & S_IROTH) && status.st_uid != debug->st_uid)
		return error_new("it is private, and its owner is not the program's");
	return NULL;
}

static struct error *index_lines(struct source_file *file)
{
	for (uint32_t at = 0; at < file->text.len; at++)
		if (!at || file->text.data[at - 1] == '\n')
			TRY_ALLOC(vec_push(&file->line_starts, at));
	return NULL;
}

static struct error *check_digest(const struct source_file *file, const uint8_t *digest)
{
	uint32_t actual[DIGEST_BYTES / 4];

	md5_buffer(file->text.len ? (const char *)file->text.data : "", file->text.len, actual);
	if (memcmp(actual, digest, DIGEST_BYTES) == 0)
		return NULL;
	return error_new(
		"it does not match the build, by its MD5; restore the version that was built");
}

/* doubt is NULL for a file older than the build. That may still be another, in a renamed folder. */
static struct error *check_marks(struct source_file *file, const source_mark_vec *marks,
				 const char *doubt)
{
	const struct source_misfits misfits = source_find_misfits(file, marks);

	if (misfits.line || (misfits.column && doubt))
		return error_new(
			"it does not match the build, which had different code on line %u; "
			"restore the version that was built",
			misfits.line ?: misfits.column);
	if (misfits.column)
		file->warning = error_new("%s may differ from the file that was built: line %u has "
					  "its code in other columns",
					  file->path, misfits.column);
	else if (doubt)
		file->warning = error_new("%s %s; its layout fits, but without an MD5 a change "
					  "within a line cannot be ruled out",
					  file->path, doubt);
	return NULL;
}

static struct error *read_text(struct finder *finder, const struct part *part,
			       const struct image_def *image, const struct found_file *debug,
			       const struct source_evidence *evidence, struct source_file *file,
			       uint64_t *modified)
{
	AUTO_CLOSE int fd = archived_source(&finder->archived, part, &image->build_id, file->path);
	const char *root = image->layer == LAYER_USER ? finder_root(finder, part, image) : NULL;
	struct stat built = { 0 }, status;
	const bool is_local = fd < 0;

	if (fstat(debug->elf.fd, &built) < 0 && stat(debug->path, &built) < 0)
		return error_system(errno, "cannot tell when it was built");
	if (fd < 0 && is_archived(debug))
		return error_new("it is not in the archive");
	if (fd < 0)
		TRY(open_local(root, file->path, &built, &fd));
	if (fstat(fd, &status) < 0)
		return error_system(errno, "cannot read");
	TRY(read_to_end(fd, SOURCE_MAX_BYTES, &file->text));
	TRY(index_lines(file));

	/* tar and rsync set a file's time back, but no one can set its change time. */
	*modified = timespec_ns(status.st_mtim);
	if (is_local && timespec_ns(status.st_ctim) > timespec_ns(built.st_mtim))
		*modified = MAX(*modified, timespec_ns(status.st_ctim));
	if (evidence->digest)
		return check_digest(file, evidence->digest);
	return check_marks(file, &evidence->marks,
			   *modified > timespec_ns(built.st_mtim) ? "is newer than the build"
								  : NULL);
}

/* Nothing is known of its dates. */
static struct error *check_given(struct source_file *file, const struct source_evidence *evidence)
{
	TRY(index_lines(file));
	if (evidence->digest)
		return check_digest(file, evidence->digest);
	return check_marks(file, &evidence->marks, "was found in another folder");
}

void source_text_read(struct finder *finder, const struct part *part, const struct image_def *image,
		      const struct found_file *debug, const struct source_evidence *evidence,
		      struct source_file *file, uint64_t *modified)
{
	const bool is_given = file->text.len;
	struct error *error =
		is_given ? check_given(file, evidence)
			 : read_text(finder, part, image, debug, evidence, file, modified);

	if (!error)
		return;
	source_file_deinit(file);
	file->warning = error_wrap(error,
				   is_given ? "the file that was found for %s is not shown"
					    : "no source from %s",
				   file->path);
}

void source_file_deinit(struct source_file *file)
{
	buffer_deinit(&file->text);
	vec_deinit(&file->line_starts);
	error_destroy(TAKE(file->warning));
}

bool source_file_line(const struct source_file *file, uint32_t line, struct buffer *out)
{
	if (!line || line > file->line_starts.len)
		return false;

	const uint8_t *text = file->text.data;
	size_t start = file->line_starts.data[line - 1];
	size_t end = line < file->line_starts.len ? file->line_starts.data[line] : file->text.len;

	while (end > start && (text[end - 1] == '\n' || text[end - 1] == '\r'))
		end--;
	buffer_append(out, text + start, end - start);
	return true;
}
