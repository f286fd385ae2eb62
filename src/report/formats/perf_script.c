/* Every sample in order of time, as "perf script" prints it. */
#include "formats.h"

#include <inttypes.h>
#include <string.h>

#include "formatting.h"
#include "labels.h"

static void append_header(struct buffer *text, const struct profile *profile,
			  const struct context *context, const struct timed_sample *sample)
{
	if (profile->has_guests)
		buffer_printf(text, "domain%u%s",
			      profile_domain(profile, context_domain(profile, context))->domid,
			      context->comm ? ":" : "");
	if (context->comm || !profile->has_guests)
		append_printable(text, context->comm ?: UNKNOWN_NAME);

	/* Readers would take the line for a comment, or for a frame. */
	if (text->len && (text->data[0] == '#' || text->data[0] == ' '))
		text->data[0] = '_';
	buffer_printf(text, " %u/%u ", context->pid == NO_NUMBER ? 0 : context->pid,
		      context->tid == NO_NUMBER ? 0 : context->tid);
	if (context->cpu != NO_NUMBER)
		buffer_printf(text, "[%03u] ", context->cpu);
	buffer_printf(text, "%" PRIu64 ".%06" PRIu64 ": %" PRIu64 " ", sample->time / NS_PER_S,
		      sample->time % NS_PER_S / NS_PER_US, sample->weight);
	append_printable(text, BY_ID(profile->tables, context->table)->event);
	buffer_printf(text, ":\n");
}

/*
 * Readers colour by these names. stackcollapse-perf.pl takes any in brackets for a kernel's, and
 * Firefox Profiler looks for "kallsyms" and drops a frame whose module has a space.
 */
static void append_module(struct buffer *text, const struct profile_image *image,
			  const struct context *context)
{
	const bool is_kernel = image->layer < LAYER_USER;
	const bool is_unknown = strcmp(image->name, UNKNOWN_NAME) == 0;
	const char *name = is_kernel || !*image->path ? image->name : image->path;
	const bool has_brackets = *name == '[' && name[strlen(name) - 1] == ']';
	AUTO_BUFFER struct buffer bare = { 0 };
	const size_t start = text->len;

	buffer_append(&bare, name + has_brackets, strlen(name) - (has_brackets ? 2 : 0));
	if (is_kernel) {
		buffer_printf(text, "[");
		append_printable(text, is_unknown || strcmp(name, "vmlinux") == 0
					       ? "kernel"
					       : buffer_string(&bare));
		buffer_printf(text, ".kallsyms]");
	} else if (strcmp(name, "[jit]") == 0) {
		buffer_printf(text, "/tmp/perf-%u.map",
			      context->pid == NO_NUMBER ? 0 : context->pid);
	} else {
		append_printable(text, is_unknown ? name : buffer_string(&bare));
	}
	for (size_t i = start; i < text->len; i++)
		if (text->data[i] == ' ')
			text->data[i] = '_';
}

static void append_frames(struct buffer *text, const struct profile *profile,
			  const struct context *context, uint32_t node)
{
	for (; node; node = BY_ID(profile->nodes, node)->caller) {
		const struct function *function =
			profile_function(profile, BY_ID(profile->nodes, node)->function);
		const struct profile_image *image = profile_image(profile, function->image);

		buffer_printf(text, "\t%16" PRIx64 " ", function->offset);
		append_printable(text, function_label(profile, function) ?: UNKNOWN_NAME);
		buffer_printf(text, " (");
		append_module(text, image, context);
		buffer_printf(text, ")\n");
	}
	if (lacks_root(context))
		buffer_printf(text, "\t%16d [cut] ([unknown])\n", 0);

	/* Viewers group by thread id, which two domains may share. */
	if (profile->has_guests)
		buffer_printf(text, "\t%16d domain%u ([unknown])\n", 0,
			      profile_domain(profile, context_domain(profile, context))->domid);
}

static struct error *write_perf_script(const struct profile *profile, FILE *to)
{
	AUTO_BUFFER struct buffer text = { 0 };
	uint32_t table = profile_main_table(profile);

	vec_each(sample, &profile->timeline.samples) {
		const struct entry *entry = BY_ID(profile->entries, sample->entry);
		const struct context *context = profile_context(profile, entry->context);

		if (context->table != table || ferror(to))
			continue;
		text.len = 0;
		append_header(&text, profile, context, sample);
		append_frames(&text, profile, context, entry->node);
		fprintf(to, "%s\n", buffer_string(&text));
		TRY_ALLOC(!text.failed);
	}
	return NULL;
}

const struct report_format perf_script_format = {
	.name = "script",
	.needs_stacks = true,
	.is_export = true,
	.keys = "pid,tid,cpu",
	.times = TIMES_OF_SAMPLES,
	.write = write_perf_script,
};
