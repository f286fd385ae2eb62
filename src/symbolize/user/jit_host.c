/* Asks the broker about a host's process that generates code, and for its files. */
#include "jit_state.h"

#include <errno.h>
#include <fnmatch.h>

#define MAX_ANCESTORS 16

static struct error *ask(const struct jit_code *code, struct request request, int *fd)
{
	request.process = code->pid;
	return broker_ask(code->link, &request, fd);
}

bool jit_host_ask_for_facts(struct jit_code *code)
{
	const struct request request = { .type = REQUEST_DESCRIBE_PROCESS, .process = code->pid };
	AUTO_BUFFER struct buffer answer = { 0 };
	AUTO_ERROR struct error *error =
		broker_read(code->link, &request, sizeof(code->facts), &answer);
	struct cursor bytes = cursor_over(answer.data, answer.len);

	cursor_read(&bytes, sizeof(code->facts), &code->facts);
	return !error && !bytes.failed;
}

bool jit_code_drops_frame_pointers(const struct jit_code *code)
{
	return (code->image_flags & IMAGE_OF_JVM) &&
	       code->facts.jvm_frame_pointers == OPTION_ABSENT;
}

uint32_t jit_runtime_of(const char *name)
{
	if (strcmp(name, "libjvm.so") == 0)
		return IMAGE_OF_JVM;
	if (fnmatch("@(node|nodejs|libnode.so*)", name, FNM_EXTMATCH) == 0)
		return IMAGE_OF_NODE;
	return fnmatch("?(lib)python?(3*)", name, FNM_EXTMATCH) == 0 ? IMAGE_OF_PYTHON : 0;
}

struct jit_code *jit_code_create(const struct file_finder *finder, struct writer *writer,
				 const struct jit_owner *owner)
{
	const bool is_timed = !finder->origin.has_other_clock;
	struct jit_code *code = jit_code_allocate(writer, HOST_DOMAIN, is_timed);
	const struct jit_code *parent = owner->heritage.code;

	if (!code)
		return NULL;
	code->link = finder->link;
	code->pid = owner->pid;
	code->is_live = !origin_is_past(&finder->origin);
	code->sources[JITDUMP].file.has_times = is_timed;
	code->sources[PERF_MAP].file.stale_until = is_timed ? owner->stale_until : 0;
	if (parent && parent->ancestors < MAX_ANCESTORS) {
		code->heritage = jit_heritage_copy(owner->heritage);
		code->ancestors = parent->ancestors + 1;
	}
	code->rules = (struct jit_rules){
		.arch = owner->wants_rules ? writer_arch(writer) : NULL,
		.link = owner->runtime == IMAGE_OF_PYTHON ? code->link : NULL,
		.task = owner->pid,
	};
	error_destroy(ask(code,
			  (struct request){ .type = REQUEST_WATCH_PROCESS, .task = owner->task },
			  NULL));
	code->image_flags = owner->runtime;
	if (owner->runtime == IMAGE_OF_JVM)
		jit_host_ask_for_facts(code);
	if (owner->runtime == IMAGE_OF_JVM && code->facts.jvm_frame_pointers != OPTION_GIVEN)
		code->image_flags |= IMAGE_MAY_SKIP_CALLERS;
	code->unnamed.def.flags = code->unsure.def.flags = code->image_flags;
	return code;
}

bool is_jitdump(const struct mapping_message *mapping)
{
	return fnmatch(JITDUMP_PATTERN "*", basename(mapping->path), 0) == 0;
}

void jit_code_add_jitdump(struct jit_code *code, const struct mapping_message *mapping)
{
	struct jit_source *source = &code->sources[JITDUMP];
	struct request request = { .type = REQUEST_OPEN_JITDUMP,
				   .task = mapping->tid,
				   .address = mapping->start,
				   .size = mapping->size };

	SET_TEXT(request.path, mapping->path);
	for (request.route = 0; request.route < ROUTE_COUNT && source->file.fd < 0;
	     request.route++) {
		AUTO_CLOSE int fd = -1;
		struct stat status;

		jit_source_set_error(source, ask(code, request, &fd));
		if (!source->error && fstat(fd, &status) == 0 && status.st_ino == mapping->inode)
			source->file.fd = take_fd(&fd);
	}
}

void jit_host_open_perf_map(struct jit_code *code)
{
	struct jit_source *source = &code->sources[PERF_MAP];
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
		jit_source_set_error(source, NULL);
	} else if (error->errnum != ENOENT) {
		jit_source_set_error(source, TAKE(error));
	}
}

void jit_host_unwatch(const struct jit_code *code)
{
	error_destroy(ask(code, (struct request){ .type = REQUEST_UNWATCH_PROCESS }, NULL));
}
