/* Finds a format by its name, and writes a profile in it. */
#include "formats.h"

#include <errno.h>
#include <string.h>

#include "call_graph.h"

#define LIST_FORMAT(name) &name##_format,

static const struct report_format *const report_formats[] = { REPORT_FORMATS(LIST_FORMAT) };
static const struct report_format *const info_formats[] = { INFO_FORMATS(LIST_FORMAT) };
static const struct report_format *const oprofile_formats[] = { OPROFILE_FORMATS(LIST_FORMAT) };

static struct error *find(const struct report_format *const *formats, size_t count,
			  const char *name, const struct report_format **out)
{
	AUTO_BUFFER struct buffer choices = { 0 };

	for (size_t i = 0; i < count; i++) {
		if (strcmp(name, formats[i]->name) == 0) {
			*out = formats[i];
			return NULL;
		}
		buffer_printf(&choices, "%s%s", i ? ", " : "", formats[i]->name);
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

struct error *oprofile_format_find(const char *name, const struct report_format **out)
{
	return find(oprofile_formats, ARRAY_LEN(oprofile_formats), name, out);
}

struct error *profile_write(const struct profile *profile, FILE *to)
{
	errno = 0;
	TRY(profile->request->format->write(profile, to));
	if (profile->request->has_call_graph)
		TRY(write_call_graph(profile, to));
	if (fflush(to) != 0 || ferror(to))
		return error_system(errno ?: EIO, "cannot write");
	return NULL;
}
