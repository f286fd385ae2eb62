/* Opens files beneath an untrusted root, and lists a folder's files. */
#include <xprof/base/tree.h>

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include <xprof/base/io.h>

#define MAX_ENTRIES 200000
#define MAX_LINKS 40
#define MAX_DEPTH 128

/*
 * What openat2's RESOLVE_IN_ROOT does, which Linux lacks before 5.6. The kernel is only ever given
 * one name, and follows no link; ".." goes back to a folder that is held open.
 */
struct rooted_walk {
	int places[MAX_DEPTH]; /* the root first */
	size_t depth;
	unsigned int links;
	char rest[2 * PATH_MAX];
	char *next; /* in rest */
};

static void climb_to(struct rooted_walk *walk, size_t depth)
{
	while (walk->depth > depth)
		close(walk->places[--walk->depth]);
}

/* These return an errno. */
static int prepend(struct rooted_walk *walk, const char *path, size_t length)
{
	if (!length)
		return ENOENT;
	if (length > (size_t)(walk->next - walk->rest))
		return ENAMETOOLONG;
	walk->next = memcpy(walk->next - length, path, length);
	if (*path == '/')
		climb_to(walk, 1);
	return 0;
}

static int enter(struct rooted_walk *walk, const char *name)
{
	const int folder = walk->places[walk->depth - 1];
	char target[PATH_MAX];

	if (strcmp(name, "..") == 0)
		climb_to(walk, MAX(walk->depth - 1, 1));
	if (strcmp(name, "..") == 0 || strcmp(name, ".") == 0)
		return 0;

	const ssize_t length = readlinkat(folder, name, target, sizeof(target));

	if (length >= 0)
		return ++walk->links > MAX_LINKS ? ELOOP : prepend(walk, target, (size_t)length);
	if (errno != EINVAL)
		return errno;
	if (walk->depth == MAX_DEPTH)
		return ENAMETOOLONG;

	const int fd = openat(folder, name,
			      O_PATH | O_NOFOLLOW | O_CLOEXEC | (*walk->next ? O_DIRECTORY : 0));

	if (fd < 0)
		return errno;
	walk->places[walk->depth++] = fd;
	return 0;
}

int locate_in_root(const char *root, const char *path)
{
	struct rooted_walk walk = { { open(root, O_PATH | O_DIRECTORY | O_CLOEXEC) }, .depth = 1 };

	if (walk.places[0] < 0)
		return -1;
	walk.next = walk.rest + sizeof(walk.rest) - 1;

	int errnum = prepend(&walk, path, strlen(path));

	while (!errnum && *(walk.next += strspn(walk.next, "/"))) {
		const size_t length = strcspn(walk.next, "/");
		char name[NAME_MAX + 1];

		snprintf(name, sizeof(name), "%.*s", (int)length, walk.next);
		walk.next += length;
		errnum = length > NAME_MAX ? ENAMETOOLONG : enter(&walk, name);
	}

	const int handle = errnum ? -1 : walk.places[--walk.depth];

	climb_to(&walk, 0);
	errno = errnum;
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
