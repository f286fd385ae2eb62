/* Finds the files in which a guest's process names its JIT code, and reads them as they grow. */
#include "guest_jit_file.h"

#include <stdio.h>

#include <xprof/base/io.h>

#define FIRST_SEARCH_INTERVAL (100 * NS_PER_MS)
#define LAST_SEARCH_INTERVAL (4 * NS_PER_S)
#define MAX_PID_LEVEL 32
#define STAT_INTERVAL (100 * NS_PER_MS)
/* The guest's clock is read as of its last tick. */
#define CLOCK_SLACK (50 * NS_PER_MS)

static uint64_t guest_uptime(const struct guest_runtime *process)
{
	const struct process_layout *at = &process->layout->processes;
	struct guest_memory *memory = process->memory;

	return guest_memory_u64(memory, at->clock + at->clock_base) +
	       (guest_memory_u64(memory, at->clock + at->clock_fraction) >>
		guest_memory_u32(memory, at->clock + at->clock_shift) % 64);
}

static bool is_running(const struct guest_runtime *process)
{
	const struct mapping_layout *at = process->layout;

	guest_memory_forget(process->memory);
	return guest_memory_u64(process->memory, process->task + at->processes.mm) == process->mm &&
	       guest_memory_u64(process->memory, process->mm + at->id) == process->mm_id;
}

bool jit_process_init(struct guest_runtime *process, struct page_cache *cache,
		      const struct guest_snapshot *snapshot)
{
	const struct mapping_layout *layout = cache->layout;
	const struct process_layout *at = &layout->processes;
	struct guest_memory *memory = cache->memory;

	guest_memory_forget(memory);

	const uint64_t leader = guest_memory_u64(memory, snapshot->task + at->leader);
	const uint64_t pid = guest_memory_u64(memory, leader + at->pid);
	const uint64_t level = MIN(guest_memory_u32(memory, pid + at->pid_level), MAX_PID_LEVEL);
	const uint64_t folders = guest_memory_u64(memory, snapshot->task + at->folders);

	*process = (struct guest_runtime){
		.cache = cache,
		.memory = memory,
		.layout = layout,
		.mm = snapshot->mm,
		.mm_id = snapshot->mm_id,
		.task = snapshot->task,
		.pid = guest_memory_u32(memory,
					pid + at->pid_numbers + level * at->pid_number_bytes),
		.root = { guest_memory_u64(memory, folders + at->root_mount) - layout->mount_public,
			  guest_memory_u64(memory, folders + at->root) },
		.working_folder = guest_memory_u64(memory, folders + at->working_folder),
	};

	const uint64_t uptime = guest_uptime(process), now = monotonic_ns();
	const uint64_t age = uptime - MIN(uptime, guest_memory_u64(memory, leader + at->started));

	process->started = now - MIN(now, age);
	return process->pid && uptime && is_running(process);
}

static uint64_t age_of(const struct guest_runtime *process, const struct guest_inode *inode)
{
	const struct process_layout *at = &process->layout->processes;
	const uint64_t wall = guest_uptime(process) +
			      guest_memory_u64(process->memory, at->clock + at->clock_to_wall);

	return wall - MIN(wall, inode->modified);
}

/* Otherwise an earlier process with that pid left it. Some file systems keep whole seconds only. */
static bool may_be_its_own(const struct guest_runtime *process, struct jit_file_status status)
{
	const uint64_t slack = CLOCK_SLACK + (status.modified % NS_PER_S ? 0 : NS_PER_S);

	return status.age <= monotonic_ns() - process->started + slack;
}

static uint64_t find_dentry(const struct guest_jit_file *file, const char *name)
{
	const struct guest_runtime *process = file->process;
	const struct mapping_layout *at = process->layout;
	struct guest_memory *memory = process->memory;
	uint64_t dentry =
		is_running(process) ? dentry_find_open(memory, at, process->task, name) : 0;

	if (!dentry)
		dentry = dentry_find(memory, at,
				     dentry_find_folder(memory, at, process->root, "tmp"), name);
	if (!dentry && file->is_jitdump)
		dentry = dentry_find(memory, at, process->working_folder, name);
	return dentry;
}

static void search(struct guest_jit_file *file)
{
	const struct guest_runtime *process = file->process;
	struct guest_memory *memory = process->memory;
	char path[sizeof("/tmp/perf-4294967295.dump")];

	snprintf(path, sizeof(path), file->is_jitdump ? "/tmp/jit-%u.dump" : "/tmp/perf-%u.map",
		 process->pid);
	file->inode = dentry_inode(memory, process->layout, find_dentry(file, basename(path)));
	if (file->copy < 0 && memory->root)
		error_destroy(guest_memory_open_in_root(memory, path, &file->copy));
	file->search_interval =
		MIN(MAX(2 * file->search_interval, FIRST_SEARCH_INTERVAL), LAST_SEARCH_INTERVAL);
	file->next_search = monotonic_ns() + file->search_interval;
}

/* False if the guest does not have it in memory. */
static bool stat_in_guest(struct guest_jit_file *file, struct jit_file_status *status)
{
	const struct guest_runtime *process = file->process;
	const struct guest_inode before = file->inode;

	if (!before.address)
		return false;
	guest_memory_forget(process->memory);
	guest_inode_read(process->memory, process->layout, before.address, before.contents,
			 &file->inode);
	*status = (struct jit_file_status){ file->inode.size, file->inode.modified,
					    age_of(process, &file->inode) };
	if (guest_inode_is_same(&file->inode, &before) && may_be_its_own(process, *status))
		return true;
	file->inode.address = 0;
	return false;
}

static bool stat_copy(const struct guest_jit_file *file, struct jit_file_status *status)
{
	if (file->copy < 0)
		return false;

	AUTO_ERROR struct error *error = jit_file_stat(file->copy, status);

	return !error && may_be_its_own(file->process, *status);
}

/* One that cannot be looked at just now is as it was. A copy is not newer than the guest's own. */
static struct error *stat_file(struct jit_reader *reader, struct jit_file_status *status)
{
	struct guest_jit_file *file = (struct guest_jit_file *)reader;

	if (monotonic_ns() >= file->next_stat &&
	    guest_memory_can_afford(file->process->memory, NEED_PROGRAM)) {
		file->in_window = 0;
		if (!file->inode.address && monotonic_ns() >= file->next_search)
			search(file);
		if (stat_in_guest(file, status) ||
		    (!file->was_in_guest && stat_copy(file, status))) {
			file->was_in_guest |= file->inode.address != 0;
			file->status = *status;
			file->seen_at = monotonic_ns();
		}
		file->next_stat = monotonic_ns() + STAT_INTERVAL;
	}
	*status = file->status;
	status->age += monotonic_ns() - file->seen_at;
	return NULL;
}

static const uint8_t *page_at(struct guest_jit_file *file, uint64_t index)
{
	const struct guest_runtime *process = file->process;
	struct guest_inode now;

	if (index - file->window_start < PAGE_CACHE_BATCH &&
	    file->in_window >> (index - file->window_start) & 1)
		return file->window[index - file->window_start];
	if (!file->inode.address ||
	    (!file->window && !(file->window = malloc(PAGE_CACHE_BATCH * sizeof(*file->window)))))
		return NULL;

	const uint64_t left = (file->status.size - 1) / XEN_PAGE_BYTES + 1 - index;

	file->window_start = index;
	file->in_window = page_cache_read(process->cache, &file->inode, index,
					  left < PAGE_CACHE_BATCH ? (1U << left) - 1 : UINT32_MAX,
					  file->window);
	guest_memory_forget(process->memory);
	guest_inode_read(process->memory, process->layout, file->inode.address, 0, &now);
	if (!guest_inode_is_same(&now, &file->inode))
		file->in_window = 0;
	return file->in_window & 1 ? file->window[0] : NULL;
}

/* A copy that is shorter may lack the lines that gave its addresses to other functions. */
static struct error *read_copy(const struct guest_jit_file *file, uint64_t offset, void *to,
			       size_t size)
{
	struct jit_file_status status;
	size_t got = 0;

	if (stat_copy(file, &status) && status.size >= file->status.size)
		TRY(read_at(file->copy, offset, to, size, &got));
	return got == size ? NULL : error_new("part of it is not in the guest's memory");
}

static struct error *read_file(struct jit_reader *reader, uint64_t offset, void *to, size_t size,
			       size_t *got)
{
	struct guest_jit_file *file = (struct guest_jit_file *)reader;

	size = MIN(size, file->status.size - MIN(file->status.size, offset));
	for (*got = 0; *got < size;) {
		const uint64_t at = offset + *got;
		const size_t step = MIN(size - *got, XEN_PAGE_BYTES - at % XEN_PAGE_BYTES);

		if (!guest_memory_can_afford(file->process->memory, NEED_KERNEL))
			return error_new("reading it took more than the guest's share of time");

		const uint8_t *page = page_at(file, at / XEN_PAGE_BYTES);

		if (page)
			memcpy((uint8_t *)to + *got, page + at % XEN_PAGE_BYTES, step);
		else
			TRY(read_copy(file, at, (uint8_t *)to + *got, step));
		*got += step;
	}
	return NULL;
}

void guest_jit_file_init(struct guest_jit_file *file, const struct guest_runtime *process,
			 bool is_jitdump)
{
	*file = (struct guest_jit_file){ .reader = { stat_file, read_file },
					 .process = process,
					 .is_jitdump = is_jitdump,
					 .copy = -1 };
}

void guest_jit_file_deinit(struct guest_jit_file *file)
{
	close_fd(&file->copy);
	free(file->window);
}
