/* Applies forks, execs, exits and mappings to the table of processes. */
#include "tasks.h"

#include <string.h>

#include "remapped.h"

#define AFTERLIFE (200 * NS_PER_MS)
#define MAX_DISPLACED 16
#define UPDATE_INTERVAL (50 * NS_PER_MS)

static void clear_mappings(struct tasks *tasks, struct process *process)
{
	for (size_t i = 0; i < process->mappings.len; i++)
		file_set_release(&tasks->files, process_mapping(process, i)->file);
	vec_deinit(&process->mappings);
	vec_each(mapping, &process->displaced)
		file_set_release(&tasks->files, mapping->file);
	vec_deinit(&process->displaced);
	jit_heritage_deinit(&process->heritage);
	process->gap = 0;
	process->layout = ++tasks->layouts;
	process->mapped_at = 0;
	if (!process->jit)
		return;
	jit_code_finish(process->jit);
	jit_code_destroy(TAKE(process->jit));
	map_remove(&tasks->jit_codes, process->pid);
}

static struct jit_code *jit_code_of(struct tasks *tasks, struct process *process, uint32_t task)
{
	const struct file_finder *finder = tasks->files.finder;

	/* After another boot, a file with the same number is some other program's. */
	if (process->jit || finder->origin.when == ORIGIN_OTHER_BOOT)
		return process->jit;

	struct jit_owner owner = { .pid = process->pid,
				   .task = task,
				   .stale_until = process->jit_ended_at,
				   .heritage = process->heritage,
				   .wants_rules = tasks->files.wants_cfi };

	/* A JVM may run inside Python, and has the lowest flag. */
	for (size_t i = 0; i < process->mappings.len; i++)
		owner.runtime |=
			jit_runtime_of(process_mapping(process, i)->file->program.image.def.name);
	owner.runtime &= -owner.runtime;
	process->jit = jit_code_create(finder, tasks->writer, &owner);
	if (process->jit && !map_put_pointer(&tasks->jit_codes, process->pid, process->jit))
		jit_code_destroy(TAKE(process->jit));
	return process->jit;
}

static void clear_threads(struct process *process)
{
	map_each(entry, &process->threads)
		free((void *)(uintptr_t)entry->value);
	map_deinit(&process->threads);
}

static void process_destroy(struct tasks *tasks, struct process *process)
{
	clear_mappings(tasks, process);
	clear_threads(process);
	free(process);
}

/* Finds a zeroed object by key, or adds one. NULL if memory ran out. */
static void *find_or_add(struct map *map, uint32_t key, size_t size)
{
	void *object = map_get_pointer(map, key);

	if (object)
		return object;
	object = calloc(1, size);
	if (object && map_put_pointer(map, key, object))
		return object;
	free(object);
	return NULL;
}

static struct error *set_comm(struct process *process, uint32_t tid, const char *comm)
{
	struct thread *thread = find_or_add(&process->threads, tid, sizeof(*thread));

	TRY_ALLOC(thread);
	thread->ended = false;
	SET_TEXT(thread->comm, comm);
	return NULL;
}

/* The index of the first mapping that ends after the address. */
static size_t first_ending_after(const struct process *process, uint64_t address)
{
	size_t low = 0;

	for (size_t high = process->mappings.len; low < high;) {
		size_t middle = low + (high - low) / 2;

		if (process_mapping(process, middle)->end <= address)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static void move_gap(struct process *process, size_t to)
{
	const size_t spare = process->mappings.cap - process->mappings.len;
	struct mapping *low = process->mappings.data + MIN(to, process->gap);

	if (to < process->gap)
		memmove(low + spare, low, (process->gap - to) * sizeof(*low));
	else if (to > process->gap)
		memmove(low, low + spare, (to - process->gap) * sizeof(*low));
	process->gap = to;
}

static bool reserve_mappings(struct process *process, size_t count)
{
	if (count > process->mappings.cap && process->mappings.len)
		move_gap(process, process->mappings.len);
	return vec_reserve(&process->mappings, count);
}

/* What the new mapping leaves uncovered of older ones stays. Room for two more is reserved. */
static void insert_mapping(struct tasks *tasks, struct process *process, struct mapping added)
{
	const size_t first = first_ending_after(process, added.start);
	size_t last = first;
	struct mapping pieces[3];
	size_t count = 0;

	while (last < process->mappings.len && process_mapping(process, last)->start < added.end)
		last++;
	move_gap(process, last);

	struct mapping *mappings = process->mappings.data;

	if (first < last && mappings[first].start < added.start) {
		pieces[count] = mappings[first];
		pieces[count].end = added.start;
		file_set_retain(&tasks->files, pieces[count++].file);
	}
	pieces[count++] = added;
	if (first < last && mappings[last - 1].end > added.end) {
		pieces[count] = mappings[last - 1];
		pieces[count].offset += added.end - pieces[count].start;
		pieces[count].start = added.end;
		file_set_retain(&tasks->files, pieces[count++].file);
	}
	for (size_t i = first; i < last; i++)
		file_set_release(&tasks->files, mappings[i].file);
	memcpy(mappings + first, pieces, count * sizeof(*mappings));
	process->mappings.len += count - (last - first);
	process->gap = first + count;
	process->layout = ++tasks->layouts;
	process->mapped_at = MAX(process->mapped_at, added.since);
}

static void keep_displaced(struct tasks *tasks, struct process *process,
			   const struct mapping *mapping)
{
	if (process->displaced.len < MAX_DISPLACED && vec_push(&process->displaced, *mapping))
		file_set_retain(&tasks->files, mapping->file);
}

/* For memory that may be about to take the place of a program's code. */
static void note_displaced(struct tasks *tasks, struct process *process,
			   const struct mapping *memory)
{
	const size_t index = first_ending_after(process, memory->start);
	const struct mapping *old =
		index < process->mappings.len ? process_mapping(process, index) : NULL;

	if (old && old->start < memory->end && !old->file->is_memory &&
	    !mapped_file_may_be_jit(old->file))
		keep_displaced(tasks, process, old);
}

/*
 * Puts a file back in the place of memory that has a copy of its code. Of a process that was
 * running already, only what is left of the file on either side tells which that may be.
 */
static bool restore_text(struct tasks *tasks, struct process *process, uint64_t address)
{
	const size_t index = first_ending_after(process, address);
	const struct mapping memory = *process_mapping(process, index);
	const struct mapping *before = index ? process_mapping(process, index - 1) : NULL;
	const struct mapping *after =
		index + 1 < process->mappings.len ? process_mapping(process, index + 1) : NULL;
	const struct file_set *files = &tasks->files;
	struct mapping text;
	bool is_copy = false;

	vec_each(old, &process->displaced)
		is_copy = is_copy || remapped_text_find(files, old, &memory, address, &text);
	if (!is_copy && before && before->end == memory.start)
		is_copy = remapped_text_find(files, before, &memory, address, &text);
	if (!is_copy && after && after->start == memory.end)
		is_copy = remapped_text_find(files, after, &memory, address, &text);
	if (!is_copy || !reserve_mappings(process, process->mappings.len + 2))
		return false;
	file_set_retain(&tasks->files, text.file);
	insert_mapping(tasks, process, text);
	return true;
}

static bool is_compat(const struct process *process)
{
	for (size_t i = 0; i < process->mappings.len; i++) {
		const uint32_t machine =
			process_mapping(process, i)->file->program.image.def.machine;

		if (machine)
			return arch_by_elf_machine(machine) == host_arch->compat;
	}
	return false;
}

/* Every task outside the recorder's pid namespace has pid 0, and every reaped one NO_NUMBER. */
static bool is_identified(uint32_t pid)
{
	return pid && pid != NO_NUMBER;
}

struct error *tasks_add_mapping(struct tasks *tasks, const struct mapping_message *message,
				uint64_t wall_time)
{
	if (!is_identified(message->pid))
		return NULL;

	struct process *process = find_or_add(&tasks->processes, message->pid, sizeof(*process));
	struct mapping mapping = {
		.start = message->start,
		.end = saturating_add(message->start, message->size),
		.offset = message->offset,
		.since = message->header.time,
		.sighting = { .task = message->tid,
			      .by_scan = message->scan != 0,
			      .start = message->start,
			      .size = message->size,
			      .wall_time = wall_time,
			      .stamp_floor = message->stamp_floor },
	};

	TRY_ALLOC(process && reserve_mappings(process, process->mappings.len + 2));
	if (mapping.start == mapping.end)
		return NULL;
	process->pid = message->pid;
	mapping.sighting.in_compat_process =
		strcmp(message->path, "[vdso]") == 0 && is_compat(process);
	TRY(file_set_get(&tasks->files, message, &mapping.sighting, &mapping.file));

	const bool may_be_jit = mapped_file_may_be_jit(mapping.file);

	if (may_be_jit)
		note_displaced(tasks, process, &mapping);
	insert_mapping(tasks, process, mapping);

	/* The copy may not have been made yet; but by its first sample, the process may be gone. */
	if (may_be_jit && process->displaced.len && restore_text(tasks, process, mapping.start))
		return NULL;

	/* Who the process is, and where its /tmp is, can be learnt only while it runs. */
	if (is_jitdump(message) && jit_code_of(tasks, process, message->tid))
		jit_code_add_jitdump(process->jit, message);
	else if (!message->scan && may_be_jit)
		jit_code_of(tasks, process, message->tid);
	return NULL;
}

static struct error *fork_task(struct tasks *tasks, struct process *child,
			       const struct task_message *message)
{
	struct process *parent = tasks_find(tasks, message->parent_pid);
	char comm[COMM_BYTES];

	SET_TEXT(comm, process_comm(parent, message->parent_tid));
	if (parent == child)
		return set_comm(child, message->tid, comm);

	/* The pid may be in use again, and nothing of its last owner may stay. */
	clear_mappings(tasks, child);
	clear_threads(child);
	child->jit_ended_at = 0;
	for (size_t i = 0; parent && i < parent->mappings.len; i++) {
		struct mapping mapping = *process_mapping(parent, i);

		mapping.sighting.task = message->tid;
		child->mapped_at = parent->mapped_at;
		TRY_ALLOC(vec_push(&child->mappings, mapping));
		child->gap++;
		file_set_retain(&tasks->files, mapping.file);
		if (mapped_file_may_be_jit(mapping.file))
			jit_code_of(tasks, parent, message->parent_tid);
	}
	if (parent) {
		vec_each(mapping, &parent->displaced)
			keep_displaced(tasks, child, mapping);
		child->heritage = parent->jit ? jit_code_fork(parent->jit, message->header.time)
					      : jit_heritage_copy(parent->heritage);
	}
	return set_comm(child, message->tid, comm);
}

static struct error *end_thread(struct tasks *tasks, struct process *process,
				const struct task_message *message)
{
	struct thread *thread = map_get_pointer(&process->threads, message->tid);

	if (thread)
		thread->ended = true;
	TRY_ALLOC(vec_push(&tasks->ended, (struct ended_thread){ message->pid, message->tid,
								 message->header.time }));
	return NULL;
}

struct error *tasks_update(struct tasks *tasks, const struct task_message *message)
{
	if (!is_identified(message->pid))
		return NULL;

	struct process *process = find_or_add(&tasks->processes, message->pid, sizeof(*process));

	TRY_ALLOC(process);
	process->pid = message->pid;
	if (message->header.type == MESSAGE_FORK)
		return fork_task(tasks, process, message);
	if (message->header.type == MESSAGE_EXIT)
		return end_thread(tasks, process, message);
	if (message->header.type == MESSAGE_EXEC) {
		if (process->jit)
			process->jit_ended_at = message->header.time;
		clear_mappings(tasks, process);
		clear_threads(process);
	}
	return set_comm(process, message->tid, message->comm);
}

static void expire_thread(struct tasks *tasks, const struct ended_thread *ended)
{
	struct process *process = tasks_find(tasks, ended->pid);

	if (!process)
		return;

	struct thread *thread = map_get_pointer(&process->threads, ended->tid);

	if (thread && thread->ended) {
		map_remove(&process->threads, ended->tid);
		free(thread);
	}
	if (!process->threads.len) {
		map_remove(&tasks->processes, ended->pid);
		process_destroy(tasks, process);
	}
}

void tasks_expire(struct tasks *tasks, uint64_t now)
{
	struct ended_thread *ended = tasks->ended.data;
	size_t count = 0;

	while (count < tasks->ended.len && ended[count].time + AFTERLIFE < now)
		expire_thread(tasks, &ended[count++]);
	tasks->ended.len -= count;
	if (!tasks->ended.len)
		vec_deinit(&tasks->ended);
	else if (count)
		memmove(ended, ended + count, tasks->ended.len * sizeof(*ended));
	file_set_expire(&tasks->files, now);
}

void tasks_update_jit(struct tasks *tasks, uint64_t horizon)
{
	uint64_t now = monotonic_ns();

	if (now < tasks->next_update)
		return;
	tasks->next_update = now + UPDATE_INTERVAL;
	map_each(entry, &tasks->jit_codes)
		jit_code_update((struct jit_code *)(uintptr_t)entry->value, horizon, now);
}

void tasks_flush_jit(struct tasks *tasks)
{
	map_each(entry, &tasks->jit_codes)
		jit_code_flush((struct jit_code *)(uintptr_t)entry->value);
}

void tasks_finish_jit(struct tasks *tasks)
{
	map_each(entry, &tasks->jit_codes)
		jit_code_finish((struct jit_code *)(uintptr_t)entry->value);
}

void tasks_forget(struct tasks *tasks)
{
	map_each(entry, &tasks->processes)
		process_destroy(tasks, (struct process *)(uintptr_t)entry->value);
	map_deinit(&tasks->processes);
	vec_deinit(&tasks->ended);
}

void tasks_deinit(struct tasks *tasks)
{
	/* The recording is closed: no more names can go into it. */
	map_each(entry, &tasks->processes)
		jit_code_destroy(TAKE(((struct process *)(uintptr_t)entry->value)->jit));
	map_deinit(&tasks->jit_codes);
	tasks_forget(tasks);
	file_set_deinit(&tasks->files);
}

const char *process_comm(const struct process *process, uint32_t tid)
{
	const struct thread *thread = process ? map_get_pointer(&process->threads, tid) : NULL;

	return thread ? thread->comm : "";
}

struct mapping *tasks_find_mapping(struct tasks *tasks, const struct process *process,
				   uint64_t address, uint64_t time)
{
	const size_t index = process ? first_ending_after(process, address) : 0;

	if (!process || index == process->mappings.len)
		return NULL;

	struct mapping *mapping = process_mapping(process, index);

	if (address < mapping->start || time < mapping->since)
		return NULL;
	if (mapping->file->state != FILE_SETTLED)
		file_set_settle(&tasks->files, mapping->file, &mapping->sighting);
	return mapping;
}

enum located tasks_locate(struct tasks *tasks, const struct process *process, uint64_t address,
			  uint64_t time, struct location *location)
{
	struct mapping *mapping = tasks_find_mapping(tasks, process, address, time);

	if (mapping && !mapping->is_compared && mapped_file_may_be_jit(mapping->file)) {
		mapping->is_compared = true;
		if (restore_text(tasks, tasks_find(tasks, process->pid), address))
			mapping = tasks_find_mapping(tasks, process, address, time);
	}
	if (!mapping)
		return NOT_LOCATED;

	struct mapped_file *file = mapping->file;
	bool may_be_jit = mapped_file_may_be_jit(file);

	if (may_be_jit) {
		struct jit_code *code =
			jit_code_of(tasks, tasks_find(tasks, process->pid), mapping->sighting.task);

		if (code && jit_code_locate(code, address, time, file->is_memory, location))
			return LOCATED_FOR_NOW;
	}
	*location = (struct location){ &file->program.image, address };
	if (file->program.image.def.placement == PLACED_IN_FILE)
		location->offset += mapping->offset - mapping->start;
	return may_be_jit ? LOCATED_FOR_NOW : LOCATED;
}
