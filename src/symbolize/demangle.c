/* Turns C++ and Rust symbols into short readable names, with libiberty. */
#include <xprof/symbolize/demangle.h>

#include <pthread.h>
#include <setjmp.h>
#include <string.h>

#include "iberty.h"

#include <xprof/base/intern.h>
#include <xprof/stream/symbol_names.h>

#define MANGLED_MAX_BYTES (64U << 10)
/* libiberty takes stack in proportion to a name, and so refuses a longer one unless told. */
#define SHORT_NAME_BYTES 1024
#define STACK_PER_BYTE 1024
#define STACK_FOR_PRINTING (4U << 20)
#define EXPANDED_MAX_BYTES (1U << 20)
#define ELLIPSIS "..."
#define KEPT_END_BYTES 1024
#define NAMES_SHOWN 4

typedef int demangler(const char *mangled, int options, demangle_callbackref emit, void *opaque);

struct demangling {
	demangler *run;
	const char *mangled;
	int options;
	struct buffer *out;
	size_t start;
	jmp_buf too_long;
	bool is_done;
};

/* Back references let a short name expand exponentially, and a callback cannot say "stop". */
static void collect(const char *text, size_t size, void *opaque)
{
	struct demangling *job = opaque;

	if (job->out->failed || job->out->len - job->start + size > EXPANDED_MAX_BYTES)
		longjmp(job->too_long, 1);
	buffer_append(job->out, text, size);
}

static void *run_job(void *opaque)
{
	struct demangling *job = opaque;

	if (setjmp(job->too_long) == 0)
		job->is_done = job->run(job->mangled, job->options, collect, job);
	return NULL;
}

static void run_on_large_stack(struct demangling *job, size_t length)
{
	pthread_attr_t attributes;
	pthread_t thread;

	job->options |= DMGL_NO_RECURSE_LIMIT;
	pthread_attr_init(&attributes);
	if (!pthread_attr_setstacksize(&attributes, STACK_FOR_PRINTING + length * STACK_PER_BYTE) &&
	    !pthread_create(&thread, &attributes, run_job, job))
		pthread_join(thread, NULL);
	pthread_attr_destroy(&attributes);
}

/* The middle of such a name is template arguments, and its end has the function's own name. */
static void shorten(struct buffer *out, size_t start)
{
	uint8_t *end = out->data + start + DEMANGLED_MAX_BYTES - KEPT_END_BYTES;

	memmove(end, out->data + out->len - KEPT_END_BYTES, KEPT_END_BYTES);
	memcpy(end - strlen(ELLIPSIS), ELLIPSIS, sizeof(ELLIPSIS) - 1);
	out->len = start + DEMANGLED_MAX_BYTES;
}

static bool attempt(demangler *run, const char *mangled, int options, struct buffer *out)
{
	struct demangling job = {
		.run = run, .mangled = mangled, .options = options, .out = out, .start = out->len
	};

	if (run == cplus_demangle_v3_callback && strlen(mangled) > SHORT_NAME_BYTES)
		run_on_large_stack(&job, strlen(mangled));
	else
		run_job(&job);
	if (!job.is_done)
		out->len = job.start;
	else if (out->len - job.start > DEMANGLED_MAX_BYTES)
		shorten(out, job.start);
	return job.is_done;
}

static void demangle_one(const char *name, size_t length, bool in_full, struct buffer *out)
{
	const size_t size = MIN(strcspn(name, "@ "), length);
	AUTO_FREE char *mangled =
		name[0] == '_' && size <= MANGLED_MAX_BYTES ? strndup(name, size) : NULL;
	bool is_done = false;

	if (mangled) {
		/* Rust first: its older names are also valid C++ names. */
		is_done = attempt(rust_demangle_callback, mangled,
				  in_full ? DMGL_VERBOSE : DMGL_NO_OPTS, out);

		/* What follows a dot names the compiler's copy of a function. */
		mangled[strcspn(mangled, ".")] = '\0';
		is_done = is_done ||
			  attempt(cplus_demangle_v3_callback, mangled,
				  in_full ? DMGL_PARAMS | DMGL_ANSI | DMGL_RET_DROP : DMGL_NO_OPTS,
				  out);
	}
	buffer_append(out, is_done ? name + size : name, is_done ? length - size : length);
}

/* The symbol table ends a list that is too long with "[N more]". */
static size_t names_in(const char *piece)
{
	char *end;
	const size_t count = *piece == '[' ? strtoul(piece + 1, &end, 10) : 0;

	return count && strcmp(end, " more]") == 0 ? count : 0;
}

static void demangle_list(const char *names, bool in_full, struct buffer *out)
{
	CLEANUP(intern_deinit) struct intern seen = { 0 };
	AUTO_BUFFER struct buffer one = { 0 };
	size_t more = 0, length;

	for (const char *name = names, *next; name; name = next) {
		const size_t known = seen.keys.len;

		next = name_split(name, &length);
		if (names_in(name)) {
			more += names_in(name);
			continue;
		}
		one.len = 0;
		demangle_one(name, length, in_full, &one);

		const uint32_t id = intern_add_string(&seen, buffer_string(&one));

		out->failed |= !id || one.failed;
		if (id > known && id > NAMES_SHOWN)
			more++;
		else if (id > known)
			buffer_printf(out, "%s%s", known ? NAME_SEPARATOR : "",
				      buffer_string(&one));
	}
	if (more)
		buffer_printf(out, NAME_SEPARATOR "[%zu more]", more);
}

static void demangle_any(const char *name, bool in_full, struct buffer *out)
{
	if (name_is_list(name))
		demangle_list(name, in_full, out);
	else
		demangle_one(name, strlen(name), in_full, out);
}

void demangle(const char *name, struct buffer *out)
{
	demangle_any(name, false, out);
}

void demangle_signature(const char *name, struct buffer *out)
{
	demangle_any(name, true, out);
}
