/* Names JIT code from a process's files, also after its samples, and withdraws stale names. */
#include "jit.h"

#include <string.h>

#include "jit_state.h"

#define IMAGE_NAME "[jit]"
#define BEFORE_ANY_FILE 1	  /* at that time, any of an address's names may be the one */
#define DISORDER (10 * NS_PER_MS) /* of samples' times */
/*
 * The longer a process has been quiet, the less often it is polled. Asking for a file is dear. One
 * that is open is cheap to poll, and its lines are dated by when they are seen.
 */
#define REST_FACTOR 8
#define LONGEST_REST (60 * NS_PER_S)
#define LONGEST_REST_WITH_FILE NS_PER_S

static void init_image(const struct jit_code *code, struct image *image,
		       enum reason_code why_unnamed)
{
	image_init(image, LAYER_USER, code->domain, IMAGE_NAME, why_unnamed);
	image->def.flags = code->image_flags;
}

struct jit_code *jit_code_allocate(struct writer *writer, uint32_t domain, bool is_timed)
{
	struct jit_code *code = malloc(sizeof(*code));

	if (!code)
		return NULL;
	*code = (struct jit_code){
		.writer = writer, .domain = domain, .is_timed = is_timed, .users = 1
	};
	for (size_t i = 0; i < SOURCE_COUNT; i++)
		code->sources[i].file.fd = -1;
	init_image(code, &code->unnamed, UNNAMED_JIT_UNLISTED);
	init_image(code, &code->unsure,
		   is_timed ? UNNAMED_JIT_MAP_AMBIGUOUS : UNNAMED_JIT_NO_CLOCK);
	return code;
}

/* The times in a guest's jitdump are by its own clock, and are not used. */
struct jit_code *jit_code_create_in_guest(struct writer *writer, uint32_t domain,
					  struct jit_reader *jitdump, struct jit_reader *perf_map,
					  struct jit_room *room)
{
	struct jit_code *code = jit_code_allocate(writer, domain, true);

	if (!code)
		return NULL;
	code->sources[JITDUMP].file.reader = jitdump;
	code->sources[PERF_MAP].file.reader = perf_map;
	code->rules.arch = writer_arch(writer);
	for (size_t i = 0; i < SOURCE_COUNT; i++)
		code->sources[i].file.table.room = room;
	return code;
}

static void release(struct jit_code *code)
{
	while (code && !--code->users) {
		struct jit_code *parent = code->heritage.code;

		for (size_t i = 0; i < SOURCE_COUNT; i++) {
			jit_file_deinit(&code->sources[i].file);
			error_destroy(code->sources[i].error);
			vec_deinit(&code->sources[i].generations);
			jit_claims_deinit(&code->sources[i].claims);
		}
		jit_rules_deinit(&code->rules);
		image_deinit(&code->unnamed);
		vec_deinit(&code->awaited);
		map_deinit(&code->awaited_index);
		free(code);
		code = parent;
	}
}

void jit_code_destroy(struct jit_code *code)
{
	if (!code)
		return;
	if (code->domain == HOST_DOMAIN)
		jit_host_unwatch(code);
	for (size_t i = 0; i < SOURCE_COUNT; i++)
		close_fd(&code->sources[i].file.fd);
	release(code);
}

struct jit_heritage jit_heritage_copy(struct jit_heritage heritage)
{
	if (heritage.code)
		heritage.code->users++;
	return heritage;
}

void jit_heritage_deinit(struct jit_heritage *heritage)
{
	release(TAKE(heritage->code));
}

static struct jit_function *find(struct jit_code *code, uint64_t address, uint64_t time,
				 struct jit_source **source, bool *unsure)
{
	for (*source = code->sources; *source < code->sources + SOURCE_COUNT; ++*source) {
		struct jit_function *function =
			jit_table_find(&(*source)->file.table, address, time, unsure);

		if (function || *unsure)
			return function;
	}
	return NULL;
}

static void forget_earlier_parts(struct jit_code *code)
{
	if (code->unnamed.recorded.part == writer_part(code->writer))
		return;
	for (size_t i = 0; i < SOURCE_COUNT && code->awaited.len; i++)
		jit_claims_drop_late(&code->sources[i].claims);
	code->awaited.len = 0;
	map_deinit(&code->awaited_index);
}

/* False if memory ran out: then the name could not be withdrawn, and must not be given. */
static bool claim(const struct jit_code *code, struct jit_source *source,
		  const struct jit_function *function, uint64_t address, uint64_t time,
		  bool is_late)
{
	return jit_claims_add(
		&source->claims,
		(struct jit_claim){
			.function = (uint32_t)(function - source->file.table.functions.data),
			.part = writer_part(code->writer),
			.lowest = address,
			.highest = address,
			.sampled_at = code->is_timed && !is_late ? time : UINT64_MAX,
			.is_late = is_late });
}

struct withdrawal {
	const struct jit_code *code;
	const struct jit_source *source;
};

static void withdraw(void *context, const struct jit_claim *claim)
{
	const struct withdrawal *from = context;
	struct writer *writer = from->code->writer;
	const struct jit_function *function =
		&from->source->file.table.functions.data[claim->function];
	const struct image *image =
		claim->is_late ? &from->code->unnamed
			       : &from->source->generations.data[function->generation - 1];

	if (image->recorded.part == writer_part(writer))
		writer_withdraw_symbol(writer, image->recorded.id,
				       claim->is_late ? claim->lowest : function->start);
	if (claim->part != writer_part(writer))
		writer_add_note(writer, NOTE(NOTE_JIT_ADDRESS_REUSED));
}

/* What it goes on to say could replace any of what it has said. */
static void give_up(struct withdrawal *from, struct jit_source *source)
{
	vec_each(claim, &source->claims.all)
		withdraw(from, claim);
	jit_claims_deinit(&source->claims);
	jit_table_deinit(&source->file.table);
	source->is_broken = true;
}

/* A reader gives a frame without a symbol the one that starts at its very address. */
static void name_awaited(struct jit_code *code)
{
	for (size_t i = 0; i < code->awaited.len; i++) {
		struct awaited *frame = &code->awaited.data[i];
		struct jit_source *source;
		bool unsure;
		const struct jit_function *function =
			frame->first ? find(code, frame->address, frame->first, &source, &unsure)
				     : NULL;

		if (!function ||
		    function != find(code, frame->address, frame->last, &source, &unsure) ||
		    !claim(code, source, function, frame->address, frame->last, true))
			continue;
		writer_define_frame(code->writer, code->unnamed.recorded.id, frame->address, false,
				    &(struct symbol_def){ .start = frame->address,
							  .size = 1,
							  .name = function->name });
		frame->first = 0;
	}
}

static void read_files(struct jit_code *code, bool is_last)
{
	bool grew = false;

	code->updated_at = monotonic_ns();
	forget_earlier_parts(code);
	if (code->domain == HOST_DOMAIN && !code->sources[PERF_MAP].is_broken)
		jit_host_open_perf_map(code);
	for (size_t i = 0; i < SOURCE_COUNT; i++) {
		struct jit_source *source = &code->sources[i];
		struct withdrawal from = { code, source };
		size_t known = source->file.table.functions.len;

		if (!jit_file_is_open(&source->file) || source->is_broken)
			continue;
		jit_source_set_error(source, i == JITDUMP ? jitdump_read(&source->file)
							  : perf_map_read(&source->file, is_last));
		if (source->error)
			give_up(&from, source);
		if (source->file.table.functions.len <= known)
			continue;
		jit_claims_review(&source->claims, &source->file.table, known,
				  source->file.settled_at, withdraw, &from);
		grew = true;
	}
	if (!grew)
		return;
	code->active_at = code->updated_at;
	name_awaited(code);
	for (struct jit_source *source = code->sources; source < code->sources + SOURCE_COUNT;
	     source++)
		if (code->is_timed && jit_table_wants_compaction(&source->file.table))
			error_destroy(jit_claims_compact_table(&source->claims, &source->file.table,
							       code->horizon));
}

static bool has_file(const struct jit_code *code)
{
	return jit_file_is_open(&code->sources[JITDUMP].file) ||
	       jit_file_is_open(&code->sources[PERF_MAP].file);
}

void jit_code_update(struct jit_code *code, uint64_t horizon, uint64_t now)
{
	const uint64_t quiet = code->updated_at - MIN(code->updated_at, code->active_at);
	const uint64_t rest = has_file(code) ? MIN(quiet / REST_FACTOR, LONGEST_REST_WITH_FILE)
					     : MIN(quiet * REST_FACTOR, LONGEST_REST);

	code->horizon = MAX(code->horizon, horizon);
	/* Most programs with such memory never run much in it, and write no file. */
	if (!code->updated_at ||
	    ((code->awaited.len || has_file(code)) && now >= code->updated_at + rest))
		read_files(code, false);
}

/* Whether a line that is still to come could give a sample a name, or take one away. */
static bool has_open_names(const struct jit_code *code)
{
	return code->awaited.len || code->sources[JITDUMP].claims.all.len ||
	       code->sources[PERF_MAP].claims.all.len;
}

void jit_code_flush(struct jit_code *code)
{
	forget_earlier_parts(code);
	if (has_open_names(code))
		read_files(code, false);
}

void jit_code_finish(struct jit_code *code)
{
	if (has_open_names(code))
		read_files(code, true);
}

struct jit_heritage jit_code_fork(struct jit_code *code, uint64_t time)
{
	if (time >= code->updated_at)
		read_files(code, false);
	return jit_heritage_copy((struct jit_heritage){
		code, code->is_timed ? time : BEFORE_ANY_FILE, monotonic_ns() + 1 });
}

static struct reason explain(struct jit_code *code)
{
	const struct error *jitdump = code->sources[JITDUMP].error;
	const struct error *map = code->sources[PERF_MAP].error;

	if (!jitdump && !map)
		return (struct reason){ .code = UNNAMED_JIT_UNLISTED };
	return (struct reason){
		.code = jitdump ? UNNAMED_JIT_DUMP_UNUSABLE : UNNAMED_JIT_MAP_UNUSABLE,
		.detail = image_text(&code->unnamed, "%s", (jitdump ?: map)->message),
	};
}

/* A report may find a map that was written too late for the recording. */
static void describe_unnamed(struct jit_code *code)
{
	struct image_def *image = &code->unnamed.def;

	image->why_unnamed = explain(code);
	if (image->pid || !code->is_live || !(code->facts.own_pid || jit_host_ask_for_facts(code)))
		return;
	image->pid = code->pid;
	image->own_pid = code->facts.own_pid;
	image->user = code->facts.user;
}

static struct image *await_name(struct jit_code *code, uint64_t address, uint64_t time)
{
	forget_earlier_parts(code);
	if (!code->awaited.len)
		describe_unnamed(code);

	uint64_t index = map_get(&code->awaited_index, address);

	if (index) {
		struct awaited *frame = &code->awaited.data[index - 1];

		frame->last = MAX(frame->last, time);
		/* Once it has been named, that frame can stand for nothing else. */
		return frame->first ? &code->unnamed : &code->unsure;
	}
	return vec_push(&code->awaited, (struct awaited){ address, time, time }) &&
			       map_put(&code->awaited_index, address, code->awaited.len)
		       ? &code->unnamed
		       : &code->unsure;
}

static struct image *image_of(const struct jit_code *code, struct jit_source *source,
			      struct jit_function *function)
{
	uint32_t generation = jit_table_generation(&source->file.table, function);

	if (generation > source->generations.len && !vec_resize(&source->generations, generation))
		return NULL;

	struct image *image = &source->generations.data[generation - 1];

	/* Its frames lack names only where those were withdrawn. */
	if (!image->def.name)
		init_image(code, image, code->unsure.def.why_unnamed.code);
	image->located = (struct symbol_def){ .start = function->start,
					      .size = function->size,
					      .name = function->name };
	return image;
}

/*
 * Copies an ancestor's function into the process's own table, where its own entries can contradict
 * it. After a fork, the two may each put other code at one address.
 */
static bool inherit(struct jit_code *code, uint64_t address)
{
	const struct jit_function *function = NULL;
	struct jit_heritage from = { .code = code };
	struct jit_source *source = NULL;
	bool unsure = false;

	while (!function && !unsure && from.code->heritage.code) {
		from = from.code->heritage;
		function = find(from.code, address, from.forked_at, &source, &unsure);
	}
	if (!function || function->known_by > from.read_at)
		return false;

	struct jit_table *own = &code->sources[source - from.code->sources].file.table;
	struct jit_function copy = *function;

	if (jit_table_has_rival(own, 0, copy.name, copy.start, copy.start + copy.size - 1,
				UINT64_MAX))
		return false;
	copy.not_before = copy.known_by = code->heritage.forked_at;
	copy.generation = 0;

	AUTO_ERROR struct error *error = jit_table_add(own, copy);

	return !error;
}

bool jit_code_locate(struct jit_code *code, uint64_t address, uint64_t time, bool has_no_file,
		     struct location *location)
{
	struct jit_source *source;
	bool unsure;

	if (!code->is_timed)
		time = BEFORE_ANY_FILE;
	code->active_at = MAX(code->active_at, time);
	code->horizon = MAX(code->horizon, time - MIN(time, DISORDER));
	if (time >= code->updated_at)
		read_files(code, false);

	struct jit_function *function = find(code, address, time, &source, &unsure);

	if (!function && !unsure && code->heritage.code && inherit(code, address))
		function = find(code, address, time, &source, &unsure);

	struct image *image = function ? image_of(code, source, function) : NULL;

	if (image && !claim(code, source, function, address, time, false))
		image = NULL;
	if (!image && has_no_file)
		image = unsure ? &code->unsure : await_name(code, address, time);
	if (image)
		image->located_rule =
			code->rules.arch ? jit_rules_find(&code->rules, function, address) : NULL;
	*location = (struct location){ image, address };
	return image;
}
