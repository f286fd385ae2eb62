/* Moves an earlier recording to PATH.old, and decides when the one before may go. */
#include "output_old.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#include <xprof/base/io.h>

#include "output_check.h"

#define FAILED_MARK "user.xprof.failed"

char *unused_name(const char *prefix)
{
	for (unsigned int number = 1;; number++) {
		struct stat status;
		char *name;

		if (asprintf(&name, "%s.%u", prefix, number) < 0)
			return NULL;
		if (lstat(name, &status) < 0)
			return name;
		free(name);
	}
}

static char *old_name(const struct output *output)
{
	char *name;

	return asprintf(&name, "%s" OLD_SUFFIX, output->target) < 0 ? NULL : name;
}

struct error *old_make_room(struct output *output)
{
	AUTO_FREE char *old = old_name(output);
	AUTO_FREE char *spare = old ? unused_name(old) : NULL;

	TRY_ALLOC(spare);
	if (rename_if_free(old, spare) == 0)
		output->spare = TAKE(spare);
	if ((output->spare || errno == ENOENT) && rename_if_free(output->target, old) == 0)
		return NULL;

	struct error *error = error_system(errno, "cannot keep %s as %s", output->path, old);

	if (output->spare)
		rename_if_free(output->spare, old);
	return error_advise(error, "choose another name with -o");
}

void old_restore(struct output *output)
{
	AUTO_FREE char *old = old_name(output);

	if (old && rename_if_free(old, output->target) == 0 && output->spare)
		rename_if_free(output->spare, old);
}

static bool is_of_failed_run(const char *path)
{
	return lgetxattr(path, FAILED_MARK, NULL, 0) >= 0;
}

static off_t size_of(const char *path)
{
	struct stat status;

	return lstat(path, &status) < 0 ? 0 : status.st_size;
}

/* A command that fails each time, in the same way, must not fill the disk. */
bool recording_must_stay(const char *first, const char *second, const char *third,
			 bool third_failed)
{
	if (is_of_failed_run(first) && size_of(first) / 2 <= size_of(third))
		return false;
	return third_failed || is_of_failed_run(second);
}

void old_settle(struct output *output, bool run_failed)
{
	AUTO_BUFFER struct buffer line = { 0 };
	AUTO_FREE char *old = old_name(output);
	enum file_class class;

	if (run_failed)
		fsetxattr(output->fd, FAILED_MARK, "", 0, 0);
	if (!output->spare || !old)
		return;

	AUTO_ERROR struct error *error = file_classify(output->spare, &class);
	const bool is_own = !error && (class == FILE_RECORDING || class == FILE_ARCHIVE);
	const bool stays =
		is_own && recording_must_stay(output->spare, old, output->target, run_failed);

	if (!error && (class == FILE_ABSENT ||
		       ((class == FILE_EMPTY || is_own) && !stays && unlink(output->spare) == 0)))
		return;
	buffer_printf(&line, "what was %s is kept as %s%s", old, output->spare,
		      stays ? ", so that a failed run does not cost it" : "");
	output->tell_user(buffer_string(&line));
}
