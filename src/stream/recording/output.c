/* Writes an output aside, gives it its name, and restores it if it loses that. */
#include <xprof/stream/output.h>

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <sys/xattr.h>

#include <xprof/base/io.h>

#include "output_check.h"
#include "output_old.h"

#define MAX_LINKS 40

static struct error *cannot_create(const struct output *output, int errnum)
{
	return error_advise(error_system(errnum, "cannot create %s", output->path),
			    "choose another place with -o");
}

static struct error *cannot_write(const struct output *output)
{
	return error_system(errno, "cannot write %s", output->path);
}

/* It ends with a slash. */
static char *folder_of(const char *path)
{
	const size_t length = (size_t)(basename(path) - path);

	return length ? strndup(path, length) : strdup("./");
}

/* A link in /proc, to which /dev/stdout leads, stands for an open file and not for a name. */
static struct error *follow_links(struct output *output)
{
	char text[PATH_MAX];
	ssize_t length;

	for (int links = 0; (length = readlink(output->target, text, sizeof(text))) > 0; links++) {
		AUTO_FREE char *folder = folder_of(output->target);
		struct statfs system;
		char *next;

		TRY_ALLOC(folder);
		if (links == MAX_LINKS)
			return cannot_create(output, ELOOP);
		output->is_direct =
			statfs(folder, &system) == 0 && system.f_type == PROC_SUPER_MAGIC;
		if (output->is_direct)
			break;
		TRY_ALLOC(asprintf(&next, "%s%.*s", *text == '/' ? "" : folder, (int)length,
				   text) >= 0);
		free(output->target);
		output->target = next;
	}
	return NULL;
}

static struct error *examine(struct output *output)
{
	const char *path = output->path;
	enum file_class class;
	struct stat status;

	TRY_ALLOC(output->target = strdup(path));
	if (!*path || path[strlen(path) - 1] == '/')
		return cannot_create(output, *path ? EISDIR : ENOENT);
	if (output->kind == OUTPUT_REPORT)
		TRY(follow_links(output));
	if ((output->is_direct ? stat : lstat)(output->target, &status) < 0)
		return errno == ENOENT ? NULL : cannot_create(output, errno);
	if (S_ISLNK(status.st_mode))
		return error_new(
			"%s is a symbolic link, which xprof will not write through; give the "
			"real path with -o",
			path);
	if (S_ISCHR(status.st_mode) || S_ISFIFO(status.st_mode)) {
		output->is_direct = true;
		return NULL;
	}
	if (!S_ISREG(status.st_mode))
		return error_new("%s is not a file; give a file name with -o", path);

	AUTO_FREE char *real = output->is_direct ? realpath(output->target, NULL) : NULL;

	return check_target(path, real ?: output->target, output->kind, &class);
}

struct error *output_check(const char *path, enum output_kind kind)
{
	CLEANUP(output_deinit) struct output output = { .fd = -1, .kind = kind, .path = path };

	return examine(&output);
}

/* A recorder does not wait for a FIFO's reader: the wait could not be interrupted. */
static struct error *open_directly(struct output *output)
{
	const int flags = output->kind == OUTPUT_REPORT ? 0 : O_NOFOLLOW | O_NONBLOCK;

	output->published = true;
	output->fd = open(output->target, O_WRONLY | O_CLOEXEC | O_NOCTTY | flags);
	if (output->fd < 0 || fcntl(output->fd, F_SETFL, O_APPEND) < 0)
		return cannot_create(output, errno);
	return NULL;
}

static struct error *take_standard_output(struct output *output)
{
	if (isatty(STDOUT_FILENO))
		return error_new("a recording would garble the terminal; give -o a file's name");
	output->is_direct = output->published = true;
	output->fd = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
	return output->fd < 0 ? cannot_create(output, errno) : NULL;
}

static struct error *name_draft(struct output *output)
{
	AUTO_FREE char *folder = folder_of(output->target);
	char *draft;

	TRY_ALLOC(folder && asprintf(&draft, "%s.xprof-%d-%jx", folder, getpid(),
				     (uintmax_t)clock_ns(CLOCK_REALTIME)) >= 0);
	output->draft = draft;
	return NULL;
}

static struct error *create_draft(struct output *output)
{
	const mode_t mode = output->kind == OUTPUT_REPORT ? 0666 : 0600;
	AUTO_FREE char *folder = folder_of(output->target);

	/* A file without a name leaves nothing behind after kill -9. Naming it takes /proc. */
	TRY_ALLOC(folder);
	if (access("/proc/self/fd", F_OK) == 0)
		output->fd = open(folder, O_TMPFILE | O_RDWR | O_CLOEXEC, mode);
	if (output->fd >= 0)
		return NULL;
	TRY(name_draft(output));
	output->fd = open(output->draft, O_CREAT | O_EXCL | O_RDWR | O_CLOEXEC, mode);
	if (output->fd >= 0)
		return NULL;

	struct error *error = cannot_create(output, errno);

	free(TAKE(output->draft));
	return error;
}

/* Whether the draft could be made all that the earlier report is, but for its contents. */
static bool imitate(const struct output *output, const struct stat *earlier)
{
	return earlier->st_nlink == 1 &&
	       getxattr(output->target, "system.posix_acl_access", NULL, 0) < 0 &&
	       fchown(output->fd, earlier->st_uid, earlier->st_gid) == 0 &&
	       fchmod(output->fd, earlier->st_mode & ACCESSPERMS) == 0;
}

static struct error *create_report(struct output *output)
{
	struct stat earlier;

	if (stat(output->target, &earlier) < 0)
		return create_draft(output);
	if (faccessat(AT_FDCWD, output->target, W_OK, AT_EACCESS) < 0)
		return cannot_create(output, errno);

	AUTO_ERROR struct error *error = create_draft(output);

	/* A file may be writable in a folder that is not. */
	if (error && (output->fd = memfd_create("report", MFD_CLOEXEC)) < 0)
		return TAKE(error);
	output->in_place = error || !imitate(output, &earlier);
	return NULL;
}

struct error *output_init(struct output *output, const char *path, enum output_kind kind,
			  void (*tell_user)(const char *line))
{
	*output = (struct output){ .fd = -1, .kind = kind, .path = path, .tell_user = tell_user };
	if (kind == OUTPUT_RECORDING && strcmp(path, STANDARD_OUTPUT) == 0)
		return take_standard_output(output);
	TRY(examine(output));
	if (output->is_direct) {
		TRY(open_directly(output));
	} else {
		TRY(kind == OUTPUT_REPORT ? create_report(output) : create_draft(output));
		flock(output->fd, LOCK_EX | LOCK_NB);
	}
	if (kind == OUTPUT_REPORT)
		TRY_ALLOC(output->stream = fdopen(output->fd, "w"));
	return NULL;
}

/* Room is claimed first, so that a full disk fails before the earlier contents are touched. */
static struct error *rewrite_target(struct output *output)
{
	AUTO_CLOSE int fd = open(output->target, O_RDWR | O_CLOEXEC | O_NOFOLLOW);
	const off_t size = lseek(output->fd, 0, SEEK_CUR);

	if (fd < 0 ||
	    (size && fallocate(fd, FALLOC_FL_KEEP_SIZE, 0, size) < 0 && errno != EOPNOTSUPP))
		return cannot_write(output);

	struct error *error = copy_contents(output->fd, fd);

	if (error)
		return error_wrap(error, "%s", output->path);
	if (ftruncate(fd, size) < 0 || dup3(fd, output->fd, O_CLOEXEC) < 0)
		return cannot_write(output);
	if (output->draft)
		unlink(output->draft);
	return NULL;
}

static struct error *replace_target(struct output *output)
{
	if (output->in_place)
		return rewrite_target(output);
	if (fdatasync(output->fd) < 0)
		return cannot_write(output);
	if (!output->draft) {
		TRY(name_draft(output));
		if (link_fd(output->fd, AT_FDCWD, output->draft) < 0)
			return cannot_create(output, errno);
	}
	if (rename(output->draft, output->target) == 0)
		return NULL;

	/* Something is mounted on it. */
	return errno == EBUSY ? rewrite_target(output) : cannot_create(output, errno);
}

static struct error *take_free_name(struct output *output)
{
	if (output->in_place) {
		struct error *error = link_or_copy(output->fd, AT_FDCWD, output->target);

		return error ? error_wrap(error, "%s", output->path) : NULL;
	}
	if ((output->draft ? rename_if_free(output->draft, output->target)
			   : link_fd(output->fd, AT_FDCWD, output->target)) < 0)
		return cannot_create(output, errno);
	return NULL;
}

static struct error *take_name(struct output *output)
{
	enum file_class class;

	TRY(check_target(output->path, output->target, output->kind, &class));
	if (class == FILE_ABSENT)
		return take_free_name(output);
	if (output->kind == OUTPUT_REPORT || class == FILE_EMPTY)
		return replace_target(output);
	TRY(old_make_room(output));

	struct error *error = take_free_name(output);

	if (error)
		old_restore(output);
	return error;
}

struct error *output_publish(struct output *output)
{
	if (output->stream && (fflush(output->stream) != 0 || ferror(output->stream)))
		return cannot_write(output);
	if (!output->published)
		TRY(take_name(output));
	output->published = true;
	return NULL;
}

/* It was removed, renamed or replaced, perhaps with its folder, but the descriptor still has it. */
static struct error *restore(const struct output *output)
{
	AUTO_BUFFER struct buffer line = { 0 };
	AUTO_FREE char *folder = folder_of(output->target);

	TRY_ALLOC(folder);

	AUTO_ERROR struct error *error =
		make_folders(folder) ?: link_or_copy(output->fd, AT_FDCWD, output->target);

	if (!error) {
		buffer_printf(&line,
			      "%s was removed or renamed during the run, and has been restored",
			      output->path);
		output->tell_user(buffer_string(&line));
		return NULL;
	}

	AUTO_FREE char *other = unused_name(output->target);

	TRY_ALLOC(other);

	struct error *failure = link_or_copy(output->fd, AT_FDCWD, other);

	if (failure)
		return error_wrap(failure, "%s went during the run, and could not be restored",
				  output->path);
	return error_new("%s was replaced during the run; what xprof wrote is in %s", output->path,
			 other);
}

struct error *output_finish(struct output *output, bool run_failed)
{
	const bool was_published = output->published;
	struct error *error = NULL;

	TRY(output_publish(output));
	if (output->is_direct)
		return NULL;

	/* NFS tells of a failed write when a descriptor is closed. */
	const int copy = dup(output->fd);

	if (copy >= 0 && close(copy) < 0)
		error = cannot_write(output);
	else if (was_published && !file_is_named(output->fd, AT_FDCWD, output->target))
		error = restore(output);
	if (output->kind != OUTPUT_REPORT)
		old_settle(output, run_failed || error);
	return error;
}

void output_deinit(struct output *output)
{
	if (!output->path)
		return;
	if (output->draft && !output->published)
		unlink(output->draft);
	if (output->stream)
		fclose(output->stream);
	else
		close_fd(&output->fd);
	free(output->draft);
	free(output->target);
	free(output->spare);
	*output = (struct output){ 0 };
}
