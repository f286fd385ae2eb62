/*
 * Which application a sample is charged to. A recording has each task's command name but not its
 * executable, so that is taken to be the one file, other than libraries, that it has samples in.
 */
#include "sheet.h"

#include <string.h>

#define SEVERAL UINT32_MAX

static bool is_program(const struct sheet *sheet, const struct symbol *symbol)
{
	const struct binary *image = sheet_binary(sheet, symbol->image);

	if (symbol->layer != LAYER_USER || image->name[0] == '[')
		return false;
	for (const char *at = image->name; (at = strstr(at, ".so")); at++)
		if (!at[strlen(".so")] || at[strlen(".so")] == '.')
			return false;
	return true;
}

static bool is_named(const char *name, const char *comm)
{
	return strncmp(name, comm, COMM_MAX) == 0;
}

enum scope {
	OWN_NAME,  /* the process, while it had this command name */
	THREADS,   /* all of a process but the first, which may have run another program before */
	NAMESAKES, /* all with this command name, if the file has it too */
	SCOPE_COUNT,
};

static bool is_in(const struct task *task, enum scope scope)
{
	return scope != THREADS || task->context.tid != task->context.pid;
}

struct candidates {
	struct intern keys;
	u32_vec programs; /* by key: a binary, SEVERAL or 0 */
};

static void candidates_deinit(struct candidates *candidates)
{
	intern_deinit(&candidates->keys);
	vec_deinit(&candidates->programs);
}

/* NULL if memory ran out. */
static uint32_t *candidate(struct candidates *candidates, const struct task *task, enum scope scope)
{
	const uint64_t key[] = { pair_key(scope, task->run), (uintptr_t)task->domain,
				 scope == NAMESAKES ? 0 : task->context.pid,
				 scope == THREADS ? 0 : (uintptr_t)task->context.comm };
	const uint32_t id = intern_add(&candidates->keys, key, sizeof(key));

	if (!id || !vec_resize(&candidates->programs, candidates->keys.keys.len))
		return NULL;
	return BY_ID(candidates->programs, id);
}

static struct error *propose(const struct sheet *sheet, struct candidates *candidates,
			     const struct task *task, uint32_t image)
{
	for (enum scope scope = 0; scope < SCOPE_COUNT; scope++) {
		if (!is_in(task, scope) ||
		    (scope == NAMESAKES &&
		     !is_named(sheet_binary(sheet, image)->name, task->context.comm)))
			continue;

		uint32_t *program = candidate(candidates, task, scope);

		TRY_ALLOC(program);
		*program = !*program || *program == image ? image : SEVERAL;
	}
	return NULL;
}

static bool is_process(const struct task *task)
{
	return task->run && task->context.comm && task->context.pid &&
	       task->context.pid != NO_NUMBER && !task->domain->is_guest;
}

struct error *find_programs(struct side_hits *side)
{
	CLEANUP(candidates_deinit) struct candidates candidates = { 0 };
	struct sheet *sheet = side->sheet;

	vec_each(hit, &side->hits) {
		const struct symbol *symbol = BY_ID(sheet->symbols, hit->symbol);
		const struct task *task = BY_ID(side->tasks, hit->task);

		if (is_process(task) && is_program(sheet, symbol))
			TRY(propose(sheet, &candidates, task, symbol->image));
	}
	vec_each(task, &side->tasks) {
		if (!is_process(task))
			continue;
		for (enum scope scope = 0; scope < SCOPE_COUNT && !task->program; scope++) {
			const uint32_t *program = candidate(&candidates, task, scope);

			TRY_ALLOC(program);
			if (*program != SEVERAL && is_in(task, scope))
				task->program = *program;
		}
		if (!task->program)
			TRY(sheet_add_binary(sheet, task->context.comm, "", &task->program));
	}
	return NULL;
}

struct error *find_application(struct sheet *sheet, const struct task *task, uint32_t symbol,
			       unsigned int separate, uint32_t *app)
{
	static const char *const parts[LAYER_COUNT] = { "xen", "kernel", "modules", "apps" };
	const struct symbol *found = BY_ID(sheet->symbols, symbol);
	const unsigned int needed = found->layer == LAYER_USER ? SEPARATE_LIB : SEPARATE_KERNEL;
	char name[32];

	if (task->domain->is_guest) {
		snprintf(name, sizeof(name), "domain%u-%s", task->domain->domid,
			 parts[MIN(found->layer, LAYER_USER)]);
		return sheet_add_binary(sheet, name, "", app);
	}
	*app = task->program && separate & needed ? task->program : found->image;
	return NULL;
}

static bool matches_any(const string_vec *patterns, const struct binary *binary)
{
	vec_each(pattern, patterns)
		if (image_matches(*pattern, binary->name, binary->path))
			return true;
	return false;
}

/* A program with no samples of its own is known only by its command name. */
static bool matches_either(const struct sheet *sheet, const string_vec *patterns,
			   const struct task *task, uint32_t app, uint32_t image)
{
	const struct binary *binary = sheet_binary(sheet, app);

	if (matches_any(patterns, binary) || matches_any(patterns, sheet_binary(sheet, image)))
		return true;
	if (app != task->program || *binary->path)
		return false;
	vec_each(pattern, patterns)
		if (is_named(basename(*pattern), binary->name))
			return true;
	return false;
}

bool is_chosen(const struct side_hits *side, const struct task *task, uint32_t app, uint32_t image)
{
	const struct sheet *sheet = side->sheet;
	const struct image_choice *choice = &side->selection->choice;
	const string_vec *recorded = &BY_ID(side->runs, task->run)->images;

	return (!recorded->len || matches_either(sheet, recorded, task, app, image)) &&
	       (!choice->images.len || matches_either(sheet, &choice->images, task, app, image)) &&
	       (!choice->libraries.len ||
		matches_any(&choice->libraries, sheet_binary(sheet, image))) &&
	       !matches_either(sheet, &choice->excluded, task, app, image) &&
	       !matches_any(&choice->excluded_libraries, sheet_binary(sheet, image));
}
