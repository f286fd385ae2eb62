#include "hold.h"

#include <linux/fs.h>
#include <sys/ioctl.h>

#include <xprof/base/io.h>

#include "vdso.h"

#define COARSEST_STAMP (2 * NS_PER_S) /* FAT's; others keep whole seconds */

/* The latest that the coarse clock can have shown when the inode last changed. */
static uint64_t changed_by(struct timespec stamp)
{
	return timespec_ns(stamp) + (stamp.tv_nsec ? 0 : COARSEST_STAMP);
}

static bool note_status(struct mapped_file *file)
{
	uint64_t coarse_now = clock_ns(CLOCK_REALTIME_COARSE);

	if (fstat(file->elf.fd, &file->hold.status) < 0)
		return false;
	file->hold.is_dated = changed_by(file->hold.status.st_ctim) < coarse_now;
	return true;
}

static struct error *ask(const struct file_set *set, const struct mapped_file *file,
			 const struct sighting *sighting, int *fd)
{
	struct request request = { .type = REQUEST_OPEN_MAPPED,
				   .route = file->hold.route,
				   .task = sighting->task,
				   .address = sighting->start,
				   .size = sighting->size };

	SET_TEXT(request.path, file->image.def.path);
	return broker_ask(set->finder->link, &request, fd);
}

/* Nothing can write to a program while it runs, so its task vouches for what was seen so far. */
static bool task_still_has(const struct file_set *set, const struct mapped_file *file,
			   const struct sighting *sighting)
{
	AUTO_CLOSE int fd = -1;
	struct stat now;

	if (file->hold.route == ROUTE_OWN_ROOT)
		return false;

	AUTO_ERROR struct error *error = ask(set, file, sighting, &fd);

	return !error && fstat(fd, &now) == 0 && now.st_dev == file->hold.status.st_dev &&
	       now.st_ino == file->hold.status.st_ino;
}

static bool is_surely_older(struct timespec changed, const struct sighting *sighting)
{
	return changed_by(changed) + FILE_TIME_LAG <= sighting->wall_time ||
	       changed_by(changed) < sighting->stamp_floor;
}

/*
 * Deleting, renaming and linking move the change time too. A library that was mapped a moment ago
 * may instead have been unloaded, copied over and loaded at the same address. A time that is
 * still to come is from another clock, and shows no write.
 */
static bool seems_unwritten(const struct hold *hold, const struct sighting *sighting)
{
	bool pins_inode = hold->route != ROUTE_TASK_ROOT && hold->route != ROUTE_OWN_ROOT;

	return timespec_ns(hold->status.st_ctim) <= sighting->wall_time ||
	       timespec_ns(hold->status.st_ctim) > clock_ns(CLOCK_REALTIME) + FILE_TIME_LAG ||
	       (pins_inode && timespec_ns(hold->status.st_mtim) <= sighting->wall_time &&
		(hold->route == ROUTE_EXECUTABLE || !hold->status.st_nlink || sighting->by_scan));
}

/* An inode's number is used again, with another generation. Not every file system tells that. */
static bool has_other_generation(const struct mapped_file *file)
{
	long generation = 0;

	return file->generation && ioctl(file->elf.fd, FS_IOC_GETVERSION, &generation) == 0 &&
	       (uint32_t)generation && (uint32_t)generation != (uint32_t)file->generation;
}

static bool is_on_device(const struct file_set *set, const struct mapped_file *file)
{
	uint64_t shown = file->hold.status.st_dev;

	return shown == file->device ||
	       map_get(&set->devices, pair_key((uint32_t)file->device, (uint32_t)shown));
}

static bool is_mapped_inode(const struct file_set *set, const struct mapped_file *file,
			    const struct sighting *sighting)
{
	const struct hold *hold = &file->hold;
	/* Overlays and btrfs show another device, so that is checked only where paths are weak. */
	bool weak_route = hold->route != ROUTE_MAP_FILES && hold->route != ROUTE_TASK_ROOT;

	if (hold->status.st_ino != file->inode || has_other_generation(file) ||
	    (weak_route && !is_on_device(set, file)))
		return false;
	return is_surely_older(hold->status.st_ctim, sighting) ||
	       (seems_unwritten(hold, sighting) && task_still_has(set, file, sighting));
}

static struct error *open_by_route(const struct file_set *set, struct mapped_file *file,
				   const struct sighting *sighting, enum route route)
{
	const struct build_id *wanted = &file->image.def.build_id;
	int fd;

	elf_file_deinit(&file->elf);
	file->hold.route = route;
	TRY(ask(set, file, sighting, &fd));
	TRY(elf_file_init(&file->elf, fd));
	if (note_status(file) && (wanted->size ? build_id_equal(wanted, &file->elf.build_id)
					       : is_mapped_inode(set, file, sighting)))
		return NULL;

	bool differs = file->hold.status.st_ino != file->inode || has_other_generation(file) ||
		       timespec_ns(file->hold.status.st_ctim) > sighting->wall_time;

	return error_new(wanted->size || (file->inode && differs)
				 ? "another file has taken its place"
				 : "nothing shows that it is the same file");
}

struct error *hold_open(const struct file_set *set, struct mapped_file *file,
			const struct sighting *sighting)
{
	AUTO_ERROR struct error *reason = NULL;

	if (file->is_vdso)
		return vdso_open(set->finder, file, sighting);
	for (enum route route = set->finder->is_import ? ROUTE_OWN_ROOT : 0; route < ROUTE_COUNT;
	     route++) {
		AUTO_ERROR struct error *error = open_by_route(set, file, sighting, route);

		if (!error)
			return NULL;
		/*
		 * The task's executable is merely another file, if this one is a library. What was
		 * wrong with a file says more than a failure to open one.
		 */
		if (route != ROUTE_EXECUTABLE && (!reason || reason->errnum)) {
			error_destroy(reason);
			reason = TAKE(error);
		}
	}
	return TAKE(reason);
}

bool hold_covers(const struct mapped_file *file, const struct sighting *sighting)
{
	return sighting->wall_time <= file->seen_at && is_surely_older(file->changed, sighting);
}

bool hold_renew(struct mapped_file *file)
{
	return file->elf.fd < 0 || (note_status(file) && elf_file_reread_is_same(&file->elf));
}

bool hold_is_intact(const struct file_set *set, const struct mapped_file *file,
		    const struct sighting *sighting)
{
	const struct stat *then = &file->hold.status;
	struct stat now;

	if (file->elf.fd < 0) /* it is a copy in memory */
		return true;
	if (fstat(file->elf.fd, &now) < 0 || now.st_size != then->st_size ||
	    timespec_ns(now.st_mtim) != timespec_ns(then->st_mtim) ||
	    (timespec_ns(now.st_ctim) != timespec_ns(then->st_ctim) &&
	     now.st_nlink >= then->st_nlink))
		return false;
	if (file->elf.build_id.size)
		return elf_file_reread_is_same(&file->elf);
	return file->hold.is_dated || task_still_has(set, file, sighting);
}
