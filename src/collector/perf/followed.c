/*
 * Which threads belong to the command, or to -p and -t. The sideband events are inherited, so their
 * records tell of those threads and of no others.
 */
#include "perf.h"

/* A thread is still on a CPU after its exit is reported, while its memory is freed. */
#define EXIT_GRACE (200 * NS_PER_MS)
#define ROLE_BITS 2

/* An entry is a role, and the latest time at which the tid is known to have been that thread's. */
static enum thread_role role_of(uint64_t entry)
{
	return (enum thread_role)(entry & ((1U << ROLE_BITS) - 1));
}

static uint64_t time_of(uint64_t entry)
{
	return entry >> ROLE_BITS;
}

static void put(struct perf_source *perf, struct map *threads, uint32_t tid, enum thread_role role,
		uint64_t time)
{
	if (!map_put(threads, tid, MAX(time, 1) << ROLE_BITS | role))
		error_keep_first(&perf->feed->error, error_no_memory());
}

void perf_follow(struct perf_source *perf, uint32_t tid, enum thread_role role)
{
	put(perf, &perf->followed, tid, role, monotonic_ns());
}

static enum thread_role role_or_usual(const struct perf_source *perf, uint32_t tid)
{
	return role_of(map_get(&perf->followed, tid))
		       ?: perf->options->tids.len ? THREAD_WATCHED
						  : THREAD_INHERITED;
}

void perf_follow_record(struct perf_source *perf, const struct task_message *task)
{
	enum thread_role role = role_or_usual(perf, task->tid);

	if (task->header.type == MESSAGE_FORK) {
		role = role_or_usual(perf, task->parent_tid);
		role = role == THREAD_ALONE ? THREAD_WATCHED : role;
		perf->threads_seen++;
	} else if (task->header.type == MESSAGE_EXIT) {
		role = THREAD_ENDED;
		perf_count_exit(perf);
	}
	put(perf, &perf->followed, task->tid, role, task->header.time);
}

bool perf_follows_sample(struct perf_source *perf, uint32_t tid, uint64_t time, bool in_kernel)
{
	uint64_t entry = map_get(&perf->followed, tid);

	if (!entry || role_of(entry) != THREAD_ENDED)
		return entry;
	/* In user code it is another thread, or one that the kernel has put beyond our reach. */
	if (!in_kernel || time > time_of(entry) + EXIT_GRACE) {
		map_remove(&perf->followed, tid);
		return false;
	}
	put(perf, &perf->followed, tid, THREAD_ENDED, time);
	return true;
}

struct error *perf_list_followed(const struct perf_source *perf, enum thread_role role,
				 u32_vec *tids)
{
	map_each(entry, &perf->followed)
		if (role_of(entry->value) == role)
			TRY_ALLOC(vec_push(tids, (uint32_t)entry->key));
	return NULL;
}

size_t perf_expire_followed(struct perf_source *perf, uint64_t now)
{
	struct map kept = { 0 };

	map_each(entry, &perf->followed)
		if (role_of(entry->value) != THREAD_ENDED ||
		    time_of(entry->value) + EXIT_GRACE > now)
			put(perf, &kept, (uint32_t)entry->key, role_of(entry->value),
			    time_of(entry->value));
	map_deinit(&perf->followed);
	perf->followed = kept;
	return kept.len;
}

/* By CLOCK_MONOTONIC, and up to a tick early. UINT64_MAX if it has ended. */
static uint64_t started_at(uint32_t tid)
{
	uint64_t awake = monotonic_ns();
	uint64_t slept = clock_ns(CLOCK_BOOTTIME) - awake;
	uint64_t start = 0;

	return read_start_time(tid, &start) ? start - MIN(start, slept) : UINT64_MAX;
}

/* Adds those of the tasks that have inherited the events, and appends them to found. */
static struct error *adopt(struct perf_source *perf, const u32_vec *tasks, enum thread_role role,
			   u32_vec *found)
{
	const uint64_t tick = NS_PER_S / (uint64_t)sysconf(_SC_CLK_TCK);

	vec_each(tid, tasks) {
		if (role_of(map_get(&perf->followed, *tid)) != THREAD_ENDED)
			continue;

		uint64_t start = started_at(*tid);

		if (start == UINT64_MAX || start + tick < perf->opened_at)
			continue;
		perf_follow(perf, *tid, role);
		TRY_ALLOC(vec_push(found, *tid));
	}
	return NULL;
}

struct error *perf_refresh_followed(struct perf_source *perf)
{
	CLEANUP(u32_vec_deinit) u32_vec live = { 0 };
	CLEANUP(map_deinit) struct map listed = { 0 };

	if (!proc_is_own())
		return NULL;
	for (enum thread_role role = THREAD_WATCHED; role <= THREAD_INHERITED; role++)
		TRY(perf_list_followed(perf, role, &live));
	for (size_t i = 0; i < live.len; i++) {
		CLEANUP(u32_vec_deinit) u32_vec kin = { 0 };
		const uint32_t tid = live.data[i];
		const uint64_t entry = map_get(&perf->followed, tid);

		if (started_at(tid) > time_of(entry)) {
			perf_follow(perf, tid, THREAD_ENDED);
			continue;
		}
		if (!map_get(&listed, tid))
			TRY(list_threads(tid, &kin));
		vec_each(thread, &kin)
			TRY_ALLOC(map_put(&listed, *thread, 1));
		TRY(list_children(tid, &kin));
		TRY(adopt(perf, &kin,
			  role_of(entry) == THREAD_INHERITED ? THREAD_INHERITED : THREAD_WATCHED,
			  &live));
	}
	return NULL;
}
