/* Turns C++ and Rust symbols into short readable names, with libiberty. */
#include <xprof/symbolize/demangle.h>

#include <setjmp.h>
#include <string.h>

#include "iberty.h"

#include <xprof/base/intern.h>
#include <xprof/stream/symbol_names.h>

#define MANGLED_MAX_BYTES 4096
#define NAMES_SHOWN 4

typedef int demangler(const char *mangled, int options, demangle_callbackref emit, void *opaque);

struct demangled {
	struct buffer *out;
	size_t start;
	jmp_buf too_long;
};

/* Back references let a short name expand exponentially, and a callback cannot say "stop". */
static void collect(const char *text, size_t size, void *opaque)
{
	struct demangled *name = opaque;

	if (name->out->failed || name->out->len - name->start + size > DEMANGLED_MAX_BYTES)
		longjmp(name->too_long, 1);
	buffer_append(name->out, text, size);
}

static bool attempt(demangler *run, const char *mangled, int options, struct buffer *out)
{
	struct demangled name = { .out = out, .start = out->len };

	if (setjmp(name.too_long) == 0) {
		if (run(mangled, options, collect, &name))
			return true;
	}
	out->len = name.start;
	return false;
}

static void demangle_one(const char *name, size_t length, bool in_full, struct buffer *out)
{
	size_t size = MIN(strcspn(name, "@ "), length);
	char mangled[MANGLED_MAX_BYTES];
	bool is_done = false;

	if (name[0] == '_' && size < sizeof(mangled)) {
		memcpy(mangled, name, size);
		mangled[size] = '\0';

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
