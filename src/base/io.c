/* Whole reads and writes, small system files, locks and descriptors. */
#include <xprof/base/io.h>

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>

#define LOCK_TRIES 100

struct error *write_all(int fd, const void *bytes, size_t size)
{
	for (size_t done = 0; done < size;) {
		ssize_t count = write(fd, (const char *)bytes + done, size - done);

		if (count < 0 && errno != EINTR)
			return error_system(errno, "cannot write");
		done += (size_t)MAX(count, 0);
	}
	return NULL;
}

struct error *read_at(int fd, uint64_t offset, void *bytes, size_t size, size_t *got)
{
	for (*got = 0; *got < size;) {
		ssize_t count =
			pread(fd, (char *)bytes + *got, size - *got, (off_t)(offset + *got));

		if (count == 0)
			break;
		if (count < 0 && errno != EINTR)
			return error_system(errno, "cannot read");
		*got += (size_t)MAX(count, 0);
	}
	return NULL;
}

struct error *copy_contents(int from, int to)
{
	uint8_t piece[64U << 10];
	size_t got = sizeof(piece);

	for (uint64_t at = 0; got == sizeof(piece); at += got) {
		TRY(read_at(from, at, piece, sizeof(piece), &got));
		TRY(write_all(to, piece, got));
	}
	return NULL;
}

struct error *read_to_end(int fd, size_t limit, struct buffer *out)
{
	for (size_t start = out->len;;) {
		size_t step = MIN(MAX(out->len - start, 4096), (size_t)1 << 20);
		uint8_t *room = buffer_room(out, step);

		TRY_ALLOC(room);
		ssize_t count = read(fd, room, step);

		if (count == 0)
			return NULL;
		if (count < 0 && errno != EINTR)
			return error_system(errno, "cannot read");
		out->len += (size_t)MAX(count, 0);
		if (out->len - start > limit)
			return error_new("larger than the limit of %zu bytes", limit);
	}
}

struct error *read_path(const char *path, size_t limit, struct buffer *out)
{
	AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);

	if (fd < 0)
		return error_system(errno, "cannot open");
	return read_to_end(fd, limit, out);
}

bool read_line(const char *path, char *line, size_t size)
{
	AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
	ssize_t count = fd < 0 ? -1 : read(fd, line, size - 1);

	line[MAX(count, 0)] = '\0';
	line[strcspn(line, "\n")] = '\0';
	return count >= 0;
}

int64_t read_number(const char *path, int64_t fallback)
{
	char line[32];
	char *end;

	read_line(path, line, sizeof(line));
	int64_t value = strtoll(line, &end, 10);

	return end == line ? fallback : value;
}

struct error *open_regular(const char *path, int *fd)
{
	AUTO_CLOSE int handle = open(path, O_PATH | O_CLOEXEC);
	struct stat status;
	char link[32];

	if (handle < 0 || fstat(handle, &status) < 0)
		return error_system(errno, "cannot open");
	if (!S_ISREG(status.st_mode))
		return error_new(S_ISDIR(status.st_mode) ? "is a folder" : "not a regular file");

	/* Through the handle, so that the path cannot be swapped after the check. */
	snprintf(link, sizeof(link), "/proc/self/fd/%d", handle);
	*fd = open(link, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	if (*fd < 0 && errno == ENOENT) /* no /proc */
		*fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	return *fd < 0 ? error_system(errno, "cannot open") : NULL;
}

/* A holder that was killed a moment ago may still be writing its last bytes. */
bool lock_file(int fd, int how)
{
	for (int tries = 0; flock(fd, how | LOCK_NB) < 0 && errno == EWOULDBLOCK; tries++) {
		if (tries == LOCK_TRIES)
			return false;
		sleep_ns(10 * NS_PER_MS);
	}
	return true;
}

bool send_with_fd(int socket, const void *bytes, size_t size, int fd)
{
	_Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(fd))] = { 0 };
	struct iovec data = { (void *)bytes, size };
	struct msghdr message = { .msg_iov = &data, .msg_iovlen = 1 };

	if (fd >= 0) {
		message.msg_control = control;
		message.msg_controllen = sizeof(control);

		struct cmsghdr *header = CMSG_FIRSTHDR(&message);

		*header = (struct cmsghdr){ .cmsg_len = CMSG_LEN(sizeof(fd)),
					    .cmsg_level = SOL_SOCKET,
					    .cmsg_type = SCM_RIGHTS };
		memcpy(CMSG_DATA(header), &fd, sizeof(fd));
	}
	return TEMP_FAILURE_RETRY(sendmsg(socket, &message, MSG_NOSIGNAL)) >= 0;
}

void close_other_fds(const int *keep, size_t count)
{
	DIR *folder = opendir("/proc/self/fd");

	if (!folder)
		return;
	for (const struct dirent *entry; (entry = readdir(folder));) {
		int fd = (int)strtol(entry->d_name, NULL, 10);
		bool kept = fd <= STDERR_FILENO || fd == dirfd(folder);

		for (size_t i = 0; i < count; i++)
			kept |= keep[i] == fd;
		if (!kept)
			close(fd);
	}
	closedir(folder);
}
