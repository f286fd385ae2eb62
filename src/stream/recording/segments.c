/* Makes and reads the names of segments, and lists a folder's. */
#include <xprof/stream/segments.h>

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include <xprof/stream/reader.h>

#define PREFIX "xprof-"
#define TIME_FORMAT "-%Y%m%dT%H%M%SZ"

void segment_file_vec_deinit(segment_file_vec *segments)
{
	vec_deinit(segments);
}

static void format_time(uint64_t ns, char *text, size_t size)
{
	time_t seconds = (time_t)(ns / NS_PER_S);
	struct tm parts;

	strftime(text, size, TIME_FORMAT, gmtime_r(&seconds, &parts));
}

void segment_file_name(struct segment_file *segment)
{
	char start[20], end[20] = "";

	format_time(segment->start, start, sizeof(start));
	if (segment->finished)
		format_time(segment->end + NS_PER_S - 1, end, sizeof(end));
	snprintf(segment->name, sizeof(segment->name), PREFIX "%06" PRIu64 "%s%s.data",
		 segment->number, start, end);
}

static const char *parse_time(const char *text, uint64_t *ns)
{
	struct tm parts = { 0 };
	const char *rest = strptime(text, TIME_FORMAT, &parts);

	*ns = (uint64_t)timegm(&parts) * NS_PER_S;
	return rest;
}

/* A name counts only if it is exactly what xprof would have written: these files get deleted. */
static bool parse_name(const char *name, bool may_be_packed, struct segment_file *segment)
{
	char *after_number;

	*segment = (struct segment_file){ 0 };
	if (strncmp(name, PREFIX, strlen(PREFIX)) != 0)
		return false;
	segment->number = strtoull(name + strlen(PREFIX), &after_number, 10);

	const char *rest = parse_time(after_number, &segment->start);

	if (!rest)
		return false;
	segment->finished = parse_time(rest, &segment->end);
	segment_file_name(segment);

	const size_t length = strlen(segment->name);

	if (strncmp(segment->name, name, length) != 0)
		return false;
	segment->is_packed = name[length];
	return !segment->is_packed ||
	       (may_be_packed && fnmatch(".@(gz|xz|zst|lz4)", name + length, FNM_EXTMATCH) == 0);
}

static int compare_numbers(const void *left, const void *right)
{
	const struct segment_file *a = left, *b = right;

	return COMPARE(a->number, b->number) ?: strcmp(a->name, b->name);
}

static struct error *list(int folder, bool with_packed, segment_file_vec *segments)
{
	AUTO_CLOSE int fd = openat(folder, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	DIR *entries = fd < 0 ? NULL : fdopendir(fd);
	bool fits = true;

	if (!entries)
		return error_system(errno, "cannot list");
	fd = -1;
	segments->len = 0;
	for (const struct dirent *entry; fits && (entry = readdir(entries));) {
		struct segment_file segment;
		struct stat status;

		if (!parse_name(entry->d_name, with_packed, &segment) ||
		    strlen(entry->d_name) >= sizeof(segment.name) ||
		    fstatat(folder, entry->d_name, &status, AT_SYMLINK_NOFOLLOW) < 0 ||
		    !S_ISREG(status.st_mode))
			continue;
		snprintf(segment.name, sizeof(segment.name), "%.*s", (int)sizeof(segment.name) - 1,
			 entry->d_name);
		segment.size = (uint64_t)status.st_size;
		if (!segment.finished)
			segment.end = MAX(segment.start, timespec_ns(status.st_mtim) + NS_PER_S);
		fits = vec_push(segments, segment);
	}
	closedir(entries);
	vec_sort(segments, compare_numbers);
	return fits ? NULL : error_no_memory();
}

struct error *segments_list(int folder, segment_file_vec *segments)
{
	return list(folder, false, segments);
}

static bool is_copy_of(const struct segment_file *copy, const struct segment_file *segment)
{
	return copy->is_packed && copy->number == segment->number && copy->start == segment->start;
}

/* zstd keeps the original, and gzip does until it has finished. That comes first in the order. */
struct error *segments_list_readable(int folder, segment_file_vec *segments)
{
	size_t kept = 0;

	TRY(list(folder, true, segments));
	vec_each(segment, segments)
		if (!kept || !is_copy_of(segment, &segments->data[kept - 1]))
			segments->data[kept++] = *segment;
	segments->len = kept;
	return NULL;
}

bool segment_is_own(int folder, const struct segment_file *segment)
{
	char path[128];
	bool is_recording = false;

	snprintf(path, sizeof(path), "/proc/self/fd/%d/%s", folder, segment->name);
	error_destroy(looks_like_recording(path, &is_recording));
	return is_recording || !segment->size;
}

struct segment_mark segment_mark_of(const char *name)
{
	struct segment_mark mark;

	snprintf(mark.name, sizeof(mark.name), ".%s.unshipped", name);
	return mark;
}

int segment_open_mark(const char *path)
{
	const char *name = basename(path);
	char mark[PATH_MAX];
	struct stat status;

	snprintf(mark, sizeof(mark), "%.*s%s", (int)(name - path), path,
		 segment_mark_of(name).name);

	/* In someone else's folder, it could be another name of a file that matters. */
	AUTO_CLOSE int fd = open(mark, O_RDWR | O_APPEND | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);

	if (fd < 0 || fstat(fd, &status) < 0 || !S_ISREG(status.st_mode) || status.st_nlink != 1)
		return -1;
	return take_fd(&fd);
}
