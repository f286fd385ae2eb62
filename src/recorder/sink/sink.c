/* The table of sinks, and their messages. */
#include "sink.h"

#include <stdarg.h>
#include <stdio.h>

static const struct sink_ops *const sinks[] = {
	[SINK_FILE] = &file_sink,
	[SINK_FOLDER] = &folder_sink,
	[SINK_MEMORY] = &memory_sink,
};

struct error *sink_create(const struct recorder_options *options, struct recorder_sink **out,
			  int *fd)
{
	return sinks[options->sink.kind]->create(options, out, fd);
}

void sink_tell(const struct recorder_options *options, const char *format, ...)
{
	char line[4096];
	va_list args;

	va_start(args, format);
	vsnprintf(line, sizeof(line), format, args);
	va_end(args);
	options->callbacks.tell_user(line);
}
