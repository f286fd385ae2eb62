/* Tries each route to a mapped file, and checks its build id, or its inode and times. */
#include "verified_open.h"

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

	if (fstat(file->program.elf.fd, &file->verified.status) < 0)
		return false;
	file->verified.is_dated = changed_by(file->verified.status.st_ctim) < coarse_now;
	return true;
}

static struct error *ask(const struct file_set *set, const struct mapped_file *file,
			 const struct sighting *sighting, int *fd)
{
	struct request request = { .type = REQUEST_OPEN_MAPPED,
				   .route = file->verified.route,
				   .task = sighting->task,
				   .address = sighting->start,
				   .size = sighting->size };

	SET_TEXT(request.path, file->program.image.def.path);
	return broker_ask(set->finder->link, &request, fd);
}

/* Nothing can write to a program while it runs, so its task vouches for what was seen so far. */
static bool task_still_has(const struct file_set *set, const struct mapped_file *file,
			   const struct sighting *sighting)
{
	AUTO_CLOSE int fd = -1;
	struct stat now;

	if (file->verified.route == ROUTE_OWN_ROOT)
		return false;

	AUTO_ERROR struct error *error = ask(set, file, sighting, &fd);

	return !error && fstat(fd, &now) == 0 && now.st_dev == file->verified.status.st_dev &&
	       now.st_ino == file->verified.status.st_ino;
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
static bool seems_unwritten(const struct verification *verified, const struct sighting *sighting)
{
	bool pins_inode = verified->route != ROUTE_TASK_ROOT && verified->route != ROUTE_OWN_ROOT;

	return timespec_ns(verified->status.st_ctim) <= sighting->wall_time ||
	       timespec_ns(verified->status.st_ctim) > clock_ns(CLOCK_REALTIME) + FILE_TIME_LAG ||
	       (pins_inode && timespec_ns(verified->status.st_mtim) <= sighting->wall_time &&
		(verified->route == ROUTE_EXECUTABLE || !verified->status.st_nlink ||
		 sighting->by_scan));
}

/* An inode's number is used again, with another generation. Not every file system tells that. */
static bool has_other_generation(const struct mapped_file *file)
{
	long generation = 0;

	return file->generation &&
	       ioctl(file->program.elf.fd, FS_IOC_GETVERSION, &generation) == 0 &&
	       (uint32_t)generation && (uint32_t)generation != (uint32_t)file->generation;
}

static bool is_on_device(const struct file_set *set, const struct mapped_file *file)
{
	uint64_t shown = file->verified.status.st_dev;

	return shown == file->device ||
	       map_get(&set->devices, pair_key((uint32_t)file->device, (uint32_t)shown));
}

static bool is_mapped_inode(const struct file_set *set, const struct mapped_file *file,
			    const struct sighting *sighting)
{
	const struct verification *verified = &file->verified;
	/* Overlays and btrfs show another device, so that is checked only where paths are weak. */
	bool weak_route = verified->route != ROUTE_MAP_FILES && verified->route != ROUTE_TASK_ROOT;

	if (verified->status.st_ino != file->inode || has_other_generation(file) ||
	    (weak_route && !is_on_device(set, file)))
		return false;
	return is_surely_older(verified->status.st_ctim, sighting) ||
	       (seems_unwritten(verified, sighting) && task_still_has(set, file, sighting));
}

static struct error *open_by_route(const struct file_set *set, struct mapped_file *file,
				   const struct sighting *sighting, enum route route)
{
	const struct build_id *wanted = &file->program.image.def.build_id;
	int fd;

	elf_file_deinit(&file->program.elf);
	file->verified.route = route;
	TRY(ask(set, file, sighting, &fd));
	TRY(elf_file_init(&file->program.elf, fd));
	if (note_status(file) && (wanted->size ? elf_file_is_build(&file->program.elf, wanted)
					       : is_mapped_inode(set, file, sighting)))
		return NULL;

	bool differs = file->verified.status.st_ino != file->inode || has_other_generation(file) ||
		       timespec_ns(file->verified.status.st_ctim) > sighting->wall_time;

	return error_new(wanted->size || (file->inode && differs)
				 ? "another file has taken its place"
				 : "nothing shows that it is the same file");
}

struct error *verified_open(const struct file_set *set, struct mapped_file *file,
			    const struct sighting *sighting)
{
	AUTO_ERROR struct error *reason = NULL;

	if (file->is_vdso)
		return vdso_open(set->finder, file, sighting);
	for (enum route route = origin_is_past(&set->finder->origin) ? ROUTE_OWN_ROOT : 0;
	     route < ROUTE_COUNT; route++) {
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

bool verified_for(const struct mapped_file *file, const struct sighting *sighting)
{
	return sighting->wall_time <= file->seen_at && is_surely_older(file->changed, sighting);
}

bool verify_by_build_id(struct mapped_file *file)
{
	return file->program.elf.fd < 0 ||
	       (note_status(file) && elf_file_reread_is_same(&file->program.elf));
}

bool verify_unchanged(const struct file_set *set, const struct mapped_file *file,
		      const struct sighting *sighting)
{
	const struct stat *then = &file->verified.status;
	struct stat now;

	if (file->program.elf.fd < 0) /* it is a copy in memory */
		return true;
	if (fstat(file->program.elf.fd, &now) < 0 || now.st_size != then->st_size ||
	    timespec_ns(now.st_mtim) != timespec_ns(then->st_mtim) ||
	    (timespec_ns(now.st_ctim) != timespec_ns(then->st_ctim) &&
	     now.st_nlink >= then->st_nlink))
		return false;
	if (file->program.elf.build_id.size)
		return elf_file_reread_is_same(&file->program.elf);
	return file->verified.is_dated || task_still_has(set, file, sighting);
}

bool verified_read(const struct file_set *set, const struct mapped_file *file,
		   const struct sighting *sighting, uint64_t offset, void *to, size_t size)
{
	struct mapped_file again = { .program.image.def = file->program.image.def,
				     .device = file->device,
				     .inode = file->inode,
				     .generation = file->generation };
	AUTO_ERROR struct error *error = verified_open(set, &again, sighting);
	const struct file_reader reader =
		error ? (struct file_reader){ 0 } : elf_file_reader(&again.program.elf);
	const bool is_read = file_reader_read(&reader, offset, to, size);

	elf_file_deinit(&again.program.elf);
	return is_read;
}
