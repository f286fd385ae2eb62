/* Knows runtimes by their images and functions, and words the options that each needs. */
#include "runtime_advice.h"

#include <fnmatch.h>

#include <xprof/stream/request.h>

#include "formatting.h"
#include "warnings.h"

#define NOTABLE_PERCENT 10.0
/* With the option, each function has its own copy of this stub, which does little itself. */
#define NODE_STUB "Builtins_InterpreterEntryTrampoline"
#define NOTABLE_STUB_PERCENT 1.0
#define NODE_INTERPRETED "--interpreted-frames-native-stack"

void append_jit_options(const struct profile_image *image, struct buffer *line)
{
	if (image->flags & IMAGE_OF_JVM)
		buffer_printf(line,
			      "run java with %s-XX:+UnlockDiagnosticVMOptions "
			      "-XX:+DumpPerfMapAtExit, or run jcmd PID Compiler.perfmap during the "
			      "recording or within 10 minutes of it",
			      image->flags & IMAGE_MAY_SKIP_CALLERS ? JVM_FRAME_POINTERS " " : "");
	else if (image->flags & IMAGE_OF_NODE)
		buffer_printf(line, "run node with --perf-basic-prof " NODE_INTERPRETED);
	else if (image->flags & IMAGE_OF_PYTHON)
		buffer_printf(line, "Python writes its own at once with -X perf, and only in "
				    "blocks or as it ends with -X perf_jit");
	else
		buffer_printf(line, "have the program write one (node --perf-basic-prof, java "
				    "-XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit, python "
				    "-X perf)");
}

/* The id of a function whose symbol matches; or 0. */
static uint32_t find_function(const struct profile *profile, const char *pattern)
{
	for (uint32_t id = 1; id <= profile->functions.keys.len; id++) {
		const char *symbol = profile_function(profile, id)->symbol;

		if (symbol && *symbol == *pattern && fnmatch(pattern, symbol, 0) == 0)
			return id;
	}
	return 0;
}

/* The share of the samples in that function's image, and of those only in functions that match. */
static double percent_in(const struct profile *profile, uint32_t table, uint32_t function,
			 const char *pattern)
{
	const char *image =
		profile_image(profile, profile_function(profile, function)->image)->name;
	uint64_t weight = 0;

	vec_each(entry, &profile->entries) {
		const struct function *innermost = entry_function(profile, entry);

		if (profile_context(profile, entry->context)->table == table &&
		    profile_image(profile, innermost->image)->name == image &&
		    (!pattern ||
		     (innermost->symbol && fnmatch(pattern, innermost->symbol, 0) == 0)))
			weight += entry->tally.weight;
	}
	return percent_of(weight, BY_ID(profile->tables, table)->shown.weight);
}

static bool has_python_jit(const struct profile *profile)
{
	for (uint32_t id = 1; id <= profile->images.keys.len; id++)
		if (profile_image(profile, id)->flags & IMAGE_OF_PYTHON)
			return true;
	return find_function(profile, "py::*");
}

static const char *python_options(const char *image)
{
	if (fnmatch("*python@(2|3.[0-9]|3.1[01])?([!0-9]*)", image, FNM_EXTMATCH) == 0)
		return "Python 3.12 or later with -X perf";
	return fnmatch("*python3.12*", image, 0) == 0 ? "it with -X perf"
						      : "it with -X perf, or -X perf_jit";
}

static struct error *warn_of_python(struct profile *profile, uint32_t table_id)
{
	const struct table *table = BY_ID(profile->tables, table_id);
	const uint32_t loop = find_function(profile, "_PyEval_EvalFrameDefault");
	const double percent = loop ? percent_in(profile, table_id, loop, NULL) : 0;

	if (percent < NOTABLE_PERCENT || has_python_jit(profile))
		return NULL;

	const char *image = profile_image(profile, profile_function(profile, loop)->image)->name;

	return warn_of_share(profile, table, percent,
			     "%s shows its interpreter, and not the Python functions that it runs; "
			     "run %s%s",
			     image, python_options(image),
			     table->has_stacks ? "" : ", and record with -g");
}

static struct error *warn_of_node(struct profile *profile, uint32_t table)
{
	const uint32_t stub = find_function(profile, NODE_STUB);
	const double percent = stub ? percent_in(profile, table, stub, NODE_STUB) : 0;

	if (percent < NOTABLE_STUB_PERCENT)
		return NULL;
	return warn_of_share(profile, BY_ID(profile->tables, table), percent,
			     "interpreted JavaScript functions all show as " NODE_STUB
			     "; run node with "
			     "--perf-basic-prof " NODE_INTERPRETED);
}

struct error *warn_of_interpreters(struct profile *profile, uint32_t table)
{
	TRY(warn_of_python(profile, table));
	return warn_of_node(profile, table);
}
