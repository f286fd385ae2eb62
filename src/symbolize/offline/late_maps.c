/* Opens a process's perf map at report time, if its owner and its date show that it can be used. */
#include "late_maps.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/utsname.h>

#include <xprof/base/intern.h>
#include <xprof/base/io.h>
#include <xprof/base/tree.h>

/* A runtime gives old code's addresses to new code, so a map tells less the later it is. */
#define LONGEST_DELAY (600 * NS_PER_S)
#define BEFORE_ANY_LINE 1

struct late_map {
	char path[64];
	uint64_t written;
	struct jit_file file;
};

void late_maps_deinit(struct late_maps *maps)
{
	map_each(entry, &maps->by_process) {
		struct late_map *map = (struct late_map *)(uintptr_t)entry->value;

		jit_file_deinit(&map->file);
		free(map);
	}
	map_deinit(&maps->by_process);
}

static bool is_of_this_boot(const struct machine_def *machine)
{
	struct utsname names;

	return uname(&names) == 0 && strcmp(names.nodename, machine->host) == 0 &&
	       clock_ns(CLOCK_REALTIME) - clock_ns(CLOCK_BOOTTIME) <= machine->start_time;
}

/* Anyone can write to /tmp. */
static void read_map(struct late_map *map, const char *root, uint32_t pid, uint32_t user)
{
	AUTO_CLOSE int tmp = locate_in_root(*root ? root : "/", "/tmp");
	struct stat status;

	snprintf(map->path, sizeof(map->path), "%s/tmp/perf-%u.map", root, pid);

	AUTO_CLOSE int handle = openat(tmp, basename(map->path), O_PATH | O_NOFOLLOW | O_CLOEXEC);

	if (handle < 0 || fstat(handle, &status) < 0 || !S_ISREG(status.st_mode) ||
	    status.st_nlink > 1 ||
	    (status.st_uid != user && (status.st_uid || !(status.st_mode & S_IROTH))))
		return;

	AUTO_ERROR struct error *error =
		open_located(handle, &map->file.fd) ?: perf_map_read(&map->file, true);

	close_fd(&map->file.fd);
	if (error)
		jit_table_deinit(&map->file.table);
	else
		map->written = timespec_ns(status.st_mtim);
}

static struct error *find_map(struct late_maps *maps, const struct image_def *image,
			      const struct late_map **out)
{
	const uint64_t key = pair_key(image->pid, image->user);
	char root[32];

	*out = map_get_pointer(&maps->by_process, key);
	if (*out)
		return NULL;

	AUTO_FREE struct late_map *map = calloc(1, sizeof(*map));

	TRY_ALLOC(map && map_put_pointer(&maps->by_process, key, map));
	map->file.fd = -1;
	/* A container has its own /tmp and its own numbers, for as long as the process lives. */
	snprintf(root, sizeof(root), "/proc/%u/root", image->pid);
	read_map(map, "", image->pid, image->user);
	if (!map->written)
		read_map(map, root, image->own_pid, image->user);
	*out = TAKE(map);
	return NULL;
}

/* The symbols that have been added to a part. */
struct late_symbols {
	struct intern
		places; /* an image and a start; the id is how far each is from first, plus 1 */
	size_t first;
	struct map noted; /* by pid */
};

static void late_symbols_deinit(struct late_symbols *symbols)
{
	intern_deinit(&symbols->places);
	map_deinit(&symbols->noted);
}

static struct error *name_frame(const struct late_map *map, struct late_symbols *added,
				struct part *part, struct frame_def *frame)
{
	const uint32_t pid = part->images.data[frame->image].pid;
	const uint64_t delay = map->written + FILE_TIME_LAG - part->end_time;
	bool unsure;
	const struct jit_function *function =
		delay <= LONGEST_DELAY
			? jit_table_find(&map->file.table, frame->offset, BEFORE_ANY_LINE, &unsure)
			: NULL;

	if (!function)
		return NULL;

	const uint64_t place[] = { frame->image, (uintptr_t)function };
	const uint32_t id = intern_add(&added->places, place, sizeof(place));

	TRY_ALLOC(id);
	frame->symbol = (uint32_t)(added->first + id - 1);
	if (frame->symbol == part->symbols.len)
		TRY_ALLOC(vec_push(&part->symbols, (struct symbol_def){ .image = frame->image,
									.start = function->start,
									.size = function->size,
									.name = function->name }));
	if (!map_get(&added->noted, pid))
		TRY_ALLOC(map_put(&added->noted, pid, 1) &&
			  vec_push(&part->notes, *NOTE(NOTE_JIT_LATE_MAP, .path = map->path)));
	return NULL;
}

struct error *late_maps_apply(struct late_maps *maps, struct part *part)
{
	CLEANUP(late_symbols_deinit) struct late_symbols added = { .first = part->symbols.len };

	if (!part->end_time || !is_of_this_boot(&part->machine))
		return NULL;
	vec_each(frame, &part->frames) {
		const struct late_map *map;

		if (frame->symbol || !part->images.data[frame->image].pid)
			continue;
		TRY(find_map(maps, &part->images.data[frame->image], &map));
		TRY(name_frame(map, &added, part, frame));
	}
	return NULL;
}
