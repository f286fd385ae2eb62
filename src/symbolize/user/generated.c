#include "generated.h"

#include <fnmatch.h>
#include <string.h>

#define IMAGE_NAME "[jit]"
#define BEFORE_ANY_FILE 1 /* at that time, any of an address's names may be the one */

/* In order of trust. */
enum {
	JITDUMP,
	PERF_MAP,
	SOURCE_COUNT,
};

struct code_source {
	struct code_file file;
	struct error *trouble;
	bool is_broken;
	VEC(struct image) generations;
};

/* A frame that was recorded without a name, and when it was sampled. */
struct awaited {
	uint64_t address;
	uint64_t first, last;
};

struct generated_code {
	const struct broker_link *link;
	struct writer *writer;
	uint32_t pid;
	bool is_timed;
	uint64_t updated_at;
	struct code_source sources[SOURCE_COUNT];
	struct image unnamed, unsure;
	VEC(struct awaited) awaited; /* in the part where unnamed was last recorded */
	struct map awaited_index;    /* by address, plus one */
};

static struct error *ask(const struct generated_code *code, struct request request, int *fd)
{
	request.process = code->pid;
	return broker_ask(code->link, &request, fd);
}

struct generated_code *generated_code_create(const struct broker_link *link, struct writer *writer,
					     uint32_t pid, uint32_t task, bool is_timed)
{
	struct generated_code *code = malloc(sizeof(*code));

	if (!code)
		return NULL;
	*code = (struct generated_code){
		.link = link, .writer = writer, .pid = pid, .is_timed = is_timed
	};
	for (size_t i = 0; i < SOURCE_COUNT; i++)
		code->sources[i].file = (struct code_file){ .fd = -1, .has_times = is_timed };
	image_init(&code->unnamed, LAYER_USER, HOST_DOMAIN, IMAGE_NAME, "");
	image_init(
		&code->unsure, LAYER_USER, HOST_DOMAIN, IMAGE_NAME,
		is_timed
			? "the perf map gives their addresses to several functions, and has no "
			  "times; have the program write a jitdump"
			: "their addresses were given to several functions; have the program write "
			  "a jitdump, and run perf record with -k mono");
	error_destroy(
		ask(code, (struct request){ .type = REQUEST_WATCH_PROCESS, .task = task }, NULL));
	return code;
}

void generated_code_destroy(struct generated_code *code)
{
	if (!code)
		return;
	error_destroy(ask(code, (struct request){ .type = REQUEST_UNWATCH_PROCESS }, NULL));
	for (size_t i = 0; i < SOURCE_COUNT; i++) {
		code_file_deinit(&code->sources[i].file);
		error_destroy(code->sources[i].trouble);
		vec_deinit(&code->sources[i].generations);
	}
	image_deinit(&code->unnamed);
	vec_deinit(&code->awaited);
	map_deinit(&code->awaited_index);
	free(code);
}

static void set_trouble(struct code_source *source, struct error *error)
{
	error_destroy(source->trouble);
	source->trouble = error;
}

bool is_jitdump(const struct mapping_message *mapping)
{
	return fnmatch(JITDUMP_PATTERN "*", basename(mapping->path), 0) == 0;
}

void generated_code_add_jitdump(struct generated_code *code, const struct mapping_message *mapping)
{
	struct code_source *source = &code->sources[JITDUMP];
	struct request request = { .type = REQUEST_OPEN_JITDUMP,
				   .task = mapping->tid,
				   .address = mapping->start,
				   .size = mapping->size };

	SET_TEXT(request.path, mapping->path);
	for (request.route = 0; request.route < ROUTE_COUNT && source->file.fd < 0;
	     request.route++) {
		AUTO_CLOSE int fd = -1;
		struct stat status;

		set_trouble(source, ask(code, request, &fd));
		if (!source->trouble && fstat(fd, &status) == 0 && status.st_ino == mapping->inode)
			source->file.fd = take_fd(&fd);
	}
}

static void open_perf_map(struct generated_code *code)
{
	struct code_source *source = &code->sources[PERF_MAP];
	uint64_t now = monotonic_ns();
	struct stat status;
	int fd = -1;

	/* A deleted one may have a successor. */
	if (source->file.fd >= 0 && (fstat(source->file.fd, &status) < 0 || status.st_nlink))
		return;

	AUTO_ERROR struct error *error =
		ask(code, (struct request){ .type = REQUEST_OPEN_PERF_MAP }, &fd);

	if (!error) {
		close_fd(&source->file.fd);
		source->file.fd = fd;
		source->file.offset = 0;
		set_trouble(source, NULL);
	} else if (strcmp(error->message, NO_PERF_MAP) != 0) {
		set_trouble(source, TAKE(error));
	} else if (source->file.fd < 0) {
		source->file.read_at = now;
	}
}

static struct generated_function *find(struct generated_code *code, uint64_t address, uint64_t time,
				       struct code_source **source, bool *unsure)
{
	for (*source = code->sources; *source < code->sources + SOURCE_COUNT; ++*source) {
		struct generated_function *function =
			code_table_find(&(*source)->file.table, address, time, unsure);

		if (function || *unsure)
			return function;
	}
	return NULL;
}

static void forget_earlier_parts(struct generated_code *code)
{
	if (code->unnamed.recorded.part == writer_part(code->writer))
		return;
	code->awaited.len = 0;
	map_deinit(&code->awaited_index);
}

/* A reader gives a frame without a symbol the one that starts at its very address. */
static void name_awaited(struct generated_code *code)
{
	forget_earlier_parts(code);
	for (size_t i = 0; i < code->awaited.len; i++) {
		struct awaited *frame = &code->awaited.data[i];
		struct code_source *source;
		bool unsure;
		const struct generated_function *function =
			frame->first ? find(code, frame->address, frame->first, &source, &unsure)
				     : NULL;

		if (!function ||
		    function != find(code, frame->address, frame->last, &source, &unsure))
			continue;
		writer_define_frame(code->writer, code->unnamed.recorded.id, frame->address, false,
				    &(struct symbol_def){ 0, frame->address, 1, function->name });
		frame->first = 0;
	}
}

static void read_files(struct generated_code *code, bool is_last)
{
	bool grew = false;

	code->updated_at = monotonic_ns();
	if (!code->sources[PERF_MAP].is_broken)
		open_perf_map(code);
	for (size_t i = 0; i < SOURCE_COUNT; i++) {
		struct code_source *source = &code->sources[i];
		size_t known = source->file.table.functions.len;

		if (source->file.fd < 0 || source->is_broken)
			continue;
		set_trouble(source, i == JITDUMP ? jitdump_read(&source->file)
						 : perf_map_read(&source->file, is_last));
		source->is_broken = source->trouble;
		/* What it goes on to say could replace any of what it has said. */
		if (source->is_broken)
			code_table_deinit(&source->file.table);
		grew |= source->file.table.functions.len > known;
	}
	if (grew)
		name_awaited(code);
}

void generated_code_update(struct generated_code *code)
{
	/* Most programs with such memory never run much in it, and write no file. */
	if (code->awaited.len || !code->updated_at || code->sources[JITDUMP].file.fd >= 0 ||
	    code->sources[PERF_MAP].file.fd >= 0)
		read_files(code, false);
}

void generated_code_finish(struct generated_code *code)
{
	if (code->awaited.len)
		read_files(code, true);
}

static const char *explain(struct generated_code *code)
{
	const struct error *jitdump = code->sources[JITDUMP].trouble;
	const struct error *map = code->sources[PERF_MAP].trouble;

	if (jitdump || map)
		return image_text(
			&code->unnamed,
			"the code was generated at run time, and the %s was not used: %s; "
			"have the program write a new one",
			jitdump ? "jitdump" : "perf map", (jitdump ?: map)->message);
	return "the code was generated at run time, and no /tmp/perf-PID.map or jitdump lists it; "
	       "have the program write one (node --perf-basic-prof, java "
	       "-XX:+UnlockDiagnosticVMOptions "
	       "-XX:+DumpPerfMapAtExit, python -X perf)";
}

static struct image *await_name(struct generated_code *code, uint64_t address, uint64_t time)
{
	forget_earlier_parts(code);
	if (!code->awaited.len)
		code->unnamed.def.unnamed = explain(code);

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

static struct image *image_of(struct code_source *source, struct generated_function *function)
{
	uint32_t generation = code_table_generation(&source->file.table, function);

	if (generation > source->generations.len && !vec_resize(&source->generations, generation))
		return NULL;

	struct image *image = &source->generations.data[generation - 1];

	if (!image->def.name)
		image_init(image, LAYER_USER, HOST_DOMAIN, IMAGE_NAME, "");
	image->located = (struct symbol_def){ 0, function->start, function->size, function->name };
	return image;
}

bool generated_code_locate(struct generated_code *code, uint64_t address, uint64_t time,
			   bool has_no_file, struct location *location)
{
	struct code_source *source;
	bool unsure;

	if (!code->is_timed)
		time = BEFORE_ANY_FILE;
	if (time >= code->updated_at)
		read_files(code, false);

	struct generated_function *function = find(code, address, time, &source, &unsure);
	struct image *image = function ? image_of(source, function) : NULL;

	if (!image && has_no_file)
		image = unsure ? &code->unsure : await_name(code, address, time);
	*location = (struct location){ image, address };
	return image;
}
