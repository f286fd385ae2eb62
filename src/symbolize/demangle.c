#include <xprof/demangle.h>

#include <libiberty/demangle.h>
#include <setjmp.h>
#include <string.h>

#define MANGLED_MAX_BYTES 4096

typedef int demangler(const char *mangled, int options, demangle_callbackref emit, void *opaque);

struct sink {
	struct buffer *out;
	size_t start;
	jmp_buf too_long;
};

/* Back references let a short name expand exponentially, and a callback cannot say "stop". */
static void collect(const char *text, size_t size, void *opaque)
{
	struct sink *sink = opaque;

	if (sink->out->failed || sink->out->len - sink->start + size > DEMANGLED_MAX_BYTES)
		longjmp(sink->too_long, 1);
	buffer_append(sink->out, text, size);
}

static bool attempt(demangler *run, const char *mangled, struct buffer *out)
{
	struct sink sink = { .out = out, .start = out->len };

	if (setjmp(sink.too_long) == 0) {
		if (run(mangled, DMGL_NO_OPTS, collect, &sink))
			return true;
	}
	out->len = sink.start;
	return false;
}

void demangle(const char *name, struct buffer *out)
{
	size_t size = strcspn(name, "@");
	char mangled[MANGLED_MAX_BYTES];

	if (name[0] == '_' && size < sizeof(mangled)) {
		memcpy(mangled, name, size);
		mangled[size] = '\0';

		/* Rust first: its older names are also valid C++ names. */
		if (attempt(rust_demangle_callback, mangled, out) ||
		    attempt(cplus_demangle_v3_callback, mangled, out))
			name += size;
	}
	buffer_append(out, name, strlen(name));
}
