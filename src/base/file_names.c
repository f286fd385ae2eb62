/* Gives files names, and folders, without ever replacing what has one. */
#include <xprof/base/io.h>

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

bool file_is_named(int fd, int folder, const char *name)
{
	struct stat open_file, named;

	return fstat(fd, &open_file) == 0 &&
	       fstatat(folder, name, &named, AT_SYMLINK_NOFOLLOW) == 0 &&
	       open_file.st_dev == named.st_dev && open_file.st_ino == named.st_ino;
}

int link_fd(int fd, int folder, const char *name)
{
	char handle[32];

	snprintf(handle, sizeof(handle), "/proc/self/fd/%d", fd);
	return linkat(AT_FDCWD, handle, folder, name, AT_SYMLINK_FOLLOW);
}

struct error *link_or_copy(int fd, int folder, const char *name)
{
	if (link_fd(fd, folder, name) == 0)
		return NULL;

	AUTO_CLOSE int copy = openat(folder, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

	if (copy < 0)
		return error_system(errno, "cannot create");

	struct error *error = copy_contents(fd, copy);

	return error ?: fdatasync(copy) < 0 ? error_system(errno, "cannot write") : NULL;
}

int rename_if_free(const char *from, const char *to)
{
	struct stat status;

	if (renameat2(AT_FDCWD, from, AT_FDCWD, to, RENAME_NOREPLACE) == 0)
		return 0;

	/* NFS and 9p take no flags. */
	if (errno != EINVAL && errno != ENOSYS)
		return -1;
	if (lstat(to, &status) < 0)
		return rename(from, to);
	errno = EEXIST;
	return -1;
}

struct error *make_folders(const char *path)
{
	AUTO_FREE char *copy = strdup(path);

	TRY_ALLOC(copy);
	for (char *end = copy; *end;) {
		end = strchrnul(end + 1, '/');

		const char kept = *end;

		*end = '\0';
		if (mkdir(copy, 0755) < 0 && errno != EEXIST)
			return error_system(errno, "cannot create %s", copy);
		*end = kept;
	}
	return NULL;
}
