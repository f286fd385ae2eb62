#include "formats.h"

#include <errno.h>
#include <string.h>

static const struct report_format report_formats[] = {
	{ .name = "text", .holds_warnings = true, .write = write_text },
	{ .name = "json", .holds_warnings = true, .write = write_json },
	{ .name = "folded", .needs_stacks = true, .write = write_folded },
	{ .name = "html",
	  .needs_stacks = true,
	  .holds_warnings = true,
	  .times = TIMES_IN_BUCKETS,
	  .write = write_html },
	{ .name = "flamegraph",
	  .needs_stacks = true,
	  .is_export = true,
	  .write = write_flamegraph },
	{ .name = "pprof",
	  .needs_stacks = true,
	  .is_export = true,
	  .is_binary = true,
	  .keys = "vcpu,srcline",
	  .write = write_pprof },
	{ .name = "speedscope",
	  .needs_stacks = true,
	  .is_export = true,
	  .write = write_speedscope },
	{ .name = "callgrind", .needs_stacks = true, .is_export = true, .write = write_callgrind },
	{ .name = "script",
	  .needs_stacks = true,
	  .is_export = true,
	  .keys = "pid,tid,cpu",
	  .times = TIMES_OF_SAMPLES,
	  .write = write_perf_script },
};

static const struct report_format info_formats[] = {
	{ .name = "text", .write = write_info_text },
	{ .name = "json", .holds_warnings = true, .write = write_info_json },
};

static struct error *find(const struct report_format *formats, size_t count, const char *name,
			  const struct report_format **out)
{
	AUTO_BUFFER struct buffer choices = { 0 };

	for (size_t i = 0; i < count; i++) {
		if (strcmp(name, formats[i].name) == 0) {
			*out = &formats[i];
			return NULL;
		}
		buffer_printf(&choices, "%s%s", i ? ", " : "", formats[i].name);
	}
	return error_new("unknown format '%s'; choose from %s", name, buffer_string(&choices));
}

struct error *report_format_find(const char *name, const struct report_format **out)
{
	return find(report_formats, ARRAY_LEN(report_formats), name, out);
}

struct error *info_format_find(const char *name, const struct report_format **out)
{
	return find(info_formats, ARRAY_LEN(info_formats), name, out);
}

struct error *profile_write(const struct profile *profile, FILE *to)
{
	errno = 0;
	TRY(profile->request->format->write(profile, to));
	if (fflush(to) != 0 || ferror(to))
		return error_system(errno ?: EIO, "cannot write");
	return NULL;
}
