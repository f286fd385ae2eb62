#include <xprof/output.h>

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include <xprof/buffer.h>

static struct error *cannot_create(const struct output *output, int errnum)
{
	return error_advise(error_system(errnum, "cannot create %s", output->path),
			    "choose another place with -o");
}

static struct error *create_draft(struct output *output)
{
	AUTO_FREE char *copy = strdup(output->path);

	TRY_ALLOC(copy);
	const char *folder = dirname(copy);

	/* A file without a name leaves nothing behind, even after kill -9. */
	output->fd = open(folder, O_TMPFILE | O_WRONLY | O_CLOEXEC, 0600);
	if (output->fd >= 0)
		return NULL;

	char *draft;

	TRY_ALLOC(asprintf(&draft, "%s/.xprof-XXXXXX", folder) >= 0);
	output->fd = mkostemp(draft, O_CLOEXEC);
	if (output->fd < 0) {
		int errnum = errno;

		free(draft);
		return cannot_create(output, errnum);
	}
	output->draft = draft;
	return NULL;
}

struct error *output_init(struct output *output, const char *path)
{
	AUTO_BUFFER struct buffer old = { 0 };
	struct stat status;

	*output = (struct output){ .fd = -1, .path = path };
	if (path[strlen(path) - 1] == '/')
		return cannot_create(output, EISDIR);
	if (lstat(path, &status) < 0)
		return errno == ENOENT ? create_draft(output) : cannot_create(output, errno);
	if (S_ISLNK(status.st_mode))
		return error_new(
			"%s is a symbolic link, which xprof will not write through; give the "
			"real path with -o",
			path);
	if (S_ISREG(status.st_mode)) {
		buffer_printf(&old, "%s.old", path);
		if (lstat(buffer_string(&old), &status) == 0 && S_ISDIR(status.st_mode))
			return error_new(
				"%s cannot be kept, as %s is a folder; choose another name with -o",
				path, buffer_string(&old));
		return create_draft(output);
	}
	if (!S_ISCHR(status.st_mode) && !S_ISFIFO(status.st_mode))
		return error_new("%s is not a file; give a file name with -o", path);

	/* Not waiting for a FIFO's reader: the wait could not be interrupted. */
	output->published = true;
	output->fd = open(path, O_WRONLY | O_CLOEXEC | O_NOFOLLOW | O_NOCTTY | O_NONBLOCK);
	if (output->fd < 0 || fcntl(output->fd, F_SETFL, 0) < 0)
		return cannot_create(output, errno);
	return NULL;
}

struct error *output_publish(struct output *output)
{
	AUTO_BUFFER struct buffer old = { 0 };
	char handle[32];

	if (output->published)
		return NULL;
	buffer_printf(&old, "%s.old", output->path);
	if (rename(output->path, buffer_string(&old)) < 0 && errno != ENOENT)
		return error_advise(error_system(errno, "cannot keep %s as %s", output->path,
						 buffer_string(&old)),
				    "choose another name with -o");
	snprintf(handle, sizeof(handle), "/proc/self/fd/%d", output->fd);
	if ((output->draft
		     ? rename(output->draft, output->path)
		     : linkat(AT_FDCWD, handle, AT_FDCWD, output->path, AT_SYMLINK_FOLLOW)) < 0)
		return cannot_create(output, errno);
	output->published = true;
	return NULL;
}

void output_deinit(struct output *output)
{
	if (output->draft && !output->published)
		unlink(output->draft);
	free(TAKE(output->draft));
	close_fd(&output->fd);
}
