/* Opens files beneath an untrusted root, and lists a folder's files. */
#include <xprof/base/tree.h>

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <xprof/base/io.h>

#define MAX_ENTRIES 200000

/* Before Linux 5.6 nothing can confine a link, so none is followed. */
static int open_without_links(int root, const char *path)
{
	AUTO_FREE char *copy = strdup(path);
	int at = copy ? dup(root) : -1;
	char *rest;

	for (char *name = copy ? strtok_r(copy, "/", &rest) : NULL; name && at >= 0;
	     name = strtok_r(NULL, "/", &rest)) {
		int next =
			openat(at, strcmp(name, "..") ? name : "", O_PATH | O_NOFOLLOW | O_CLOEXEC);
		int errnum = errno;

		close(at);
		at = next;
		errno = errnum;
	}
	return at;
}

int locate_in_root(const char *root, const char *path)
{
	struct open_how how = { .flags = O_PATH | O_CLOEXEC,
				.resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS };
	AUTO_CLOSE int top = open(root, O_PATH | O_DIRECTORY | O_CLOEXEC);

	if (top < 0)
		return -1;

	int handle = (int)syscall(SYS_openat2, top, path, &how, sizeof(how));

	if (handle < 0 && (errno == ENOSYS || errno == EPERM || errno == EAGAIN))
		return open_without_links(top, path);
	return handle;
}

struct error *open_located(int handle, int *fd)
{
	char link[32];

	snprintf(link, sizeof(link), "/proc/self/fd/%d", handle);
	return open_regular(link, fd);
}

struct error *open_in_root(const char *root, const char *path, int *fd)
{
	AUTO_CLOSE int handle = locate_in_root(root, path);

	return handle < 0 ? error_system(errno, "cannot open") : open_located(handle, fd);
}

static bool is_folder(DIR *parent, const struct dirent *entry)
{
	struct stat status;

	if (entry->d_type != DT_UNKNOWN)
		return entry->d_type == DT_DIR;
	return fstatat(dirfd(parent), entry->d_name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
	       S_ISDIR(status.st_mode);
}

void list_tree(const char *folder, struct buffer *paths)
{
	AUTO_BUFFER struct buffer queue = { 0 };
	size_t seen = 0;

	buffer_append(&queue, folder, strlen(folder) + 1);
	for (size_t next = 0; next < queue.len && !queue.failed && seen < MAX_ENTRIES;) {
		char parent[PATH_MAX], path[PATH_MAX];

		snprintf(parent, sizeof(parent), "%s", (const char *)queue.data + next);
		next += strlen((const char *)queue.data + next) + 1;

		DIR *entries = opendir(parent);

		if (!entries)
			continue;
		for (const struct dirent *entry;
		     seen++ < MAX_ENTRIES && (entry = readdir(entries));) {
			size_t size = (size_t)snprintf(path, sizeof(path), "%s/%s", parent,
						       entry->d_name) +
				      1;

			if (entry->d_name[0] != '.' ||
			    (entry->d_name[1] && entry->d_name[1] != '.'))
				if (size <= sizeof(path) &&
				    paths->len + queue.len + size <= TREE_LISTING_MAX_BYTES)
					buffer_append(is_folder(entries, entry) ? &queue : paths,
						      path, size);
		}
		closedir(entries);
	}
}
