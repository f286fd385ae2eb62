#include "recording.h"

#include <stdarg.h>

#include <xprof/collector/events.h>

#include "cmd.h"

void words_add(struct words *words, const char *format, ...)
{
	string_vec *list = &words->list;
	va_list args;
	char *word;

	va_start(args, format);
	if (vec_reserve(list, list->len + 2) && vasprintf(&word, format, args) >= 0) {
		list->data[list->len++] = word;
		list->data[list->len] = NULL;
	} else {
		words->failed = true;
	}
	va_end(args);
}

void words_deinit(struct words *words)
{
	string_vec_deinit(&words->list);
}

struct error *recording_prepare(const struct words *words, struct op_setup setup,
				struct record_options *options)
{
	TRY_ALLOC(!words->failed);
	optind = 0;
	TRY(record_options_parse((int)words->list.len, words->list.data, options));
	options->xen.prefers_xenoprof = true;
	options->separate = setup.separate;
	if (*setup.images)
		TRY(in_option("--image", parse_list(setup.images, &options->only_images)));
	setup.mhz = (double)cpu_hertz() / 1e6;
	op_setup_append(&setup, &options->command_line);
	TRY_ALLOC(!options->command_line.failed);
	return NULL;
}
