/* Keeps the names of JIT code for those of a guest's processes that last ran some. */
#include "guest_jit.h"

#include "guest_jit_file.h"
#include "user/jit.h"

#define MAX_PROCESSES 64
#define MAX_TABLE_BYTES (64U << 20)

struct guest_jit {
	struct guest_runtime process;
	struct guest_jit_file jitdump, perf_map;
	struct jit_code *code; /* NULL until the process has been read */
	uint64_t sampled_at;
};

void guest_jits_init(struct guest_jits *jits, struct page_cache *cache)
{
	struct guest_allowance *allowance = cache->memory->allowance;

	*jits = (struct guest_jits){ .cache = cache, .room.most = MAX_TABLE_BYTES };
	jits->room.outer = allowance ? &allowance->jit_room : NULL;
}

static void destroy(struct guest_jit *jit)
{
	jit_code_destroy(jit->code);
	guest_jit_file_deinit(&jit->jitdump);
	guest_jit_file_deinit(&jit->perf_map);
	free(jit);
}

void guest_jits_deinit(struct guest_jits *jits)
{
	vec_each(jit, &jits->processes)
		destroy(*jit);
	vec_deinit(&jits->processes);
}

static void flush(struct guest_jit *jit, bool is_last)
{
	guest_jit_file_hurry(&jit->jitdump);
	guest_jit_file_hurry(&jit->perf_map);
	if (jit->code)
		(is_last ? jit_code_finish : jit_code_flush)(jit->code);
}

static void drop_oldest(struct guest_jits *jits)
{
	struct guest_jit **oldest = jits->processes.data;

	vec_each(jit, &jits->processes)
		if ((*jit)->sampled_at < (*oldest)->sampled_at)
			oldest = jit;
	flush(*oldest, true);
	destroy(*oldest);
	*oldest = jits->processes.data[--jits->processes.len];
}

static struct guest_jit *jit_of(struct guest_jits *jits, const struct program_sample *sample)
{
	vec_each(jit, &jits->processes)
		if ((*jit)->process.mm_id == sample->snapshot->mm_id)
			return *jit;
	if (!jits->cache->layout->processes.known ||
	    !guest_memory_can_afford(jits->cache->memory, NEED_PROGRAM))
		return NULL;
	if (jits->processes.len == MAX_PROCESSES)
		drop_oldest(jits);

	AUTO_FREE struct guest_jit *jit = calloc(1, sizeof(*jit));

	if (!jit || !vec_push(&jits->processes, jit))
		return NULL;
	guest_jit_file_init(&jit->jitdump, &jit->process, true);
	guest_jit_file_init(&jit->perf_map, &jit->process, false);
	jit->process.mm_id = sample->snapshot->mm_id;
	return TAKE(jit);
}

bool guest_jits_locate(struct guest_jits *jits, const struct program_sample *sample,
		       uint64_t address, bool has_no_file, struct location *location)
{
	struct guest_jit *jit = sample->writer ? jit_of(jits, sample) : NULL;

	if (!jit)
		return false;
	jit->sampled_at = sample->time;
	/* A thread may have ended since its sample, and another of the process live on. */
	if (!jit->code && jit->process.task != sample->snapshot->task &&
	    guest_memory_can_afford(jits->cache->memory, NEED_PROGRAM) &&
	    jit_process_init(&jit->process, jits->cache, sample->snapshot))
		jit->code = jit_code_create_in_guest(sample->writer, jits->cache->memory->domain,
						     &jit->jitdump.reader, &jit->perf_map.reader,
						     &jits->room);
	jit->process.task = sample->snapshot->task;
	return jit->code &&
	       jit_code_locate(jit->code, address, sample->time, has_no_file, location);
}

void guest_jits_flush(struct guest_jits *jits, bool is_last)
{
	guest_memory_begin_work(jits->cache->memory);
	vec_each(jit, &jits->processes)
		flush(*jit, is_last);
	guest_memory_end_work(jits->cache->memory);
}
