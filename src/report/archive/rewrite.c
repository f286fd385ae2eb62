/* Applies a filter to recordings, and writes what passes as recordings again. */
#include "rewrite.h"

#include <sys/stat.h>

#include <xprof/stream/command_line.h>
#include <xprof/symbolize/demangle.h>

#include "backends.h"
#include "copier.h"
#include "inputs.h"
#include "namesakes.h"
#include "redaction.h"
#include "scheduling.h"

#define BY_TIME (FILTER_BIT(FILTER_SINCE) | FILTER_BIT(FILTER_UNTIL))
#define BY_FUNCTION (FILTER_BIT(FILTER_IMAGE) | FILTER_BIT(FILTER_SYMBOL))

enum filter_verdict {
	UNJUDGED,
	PASSES,
	FAILS,
};

typedef VEC(uint8_t) verdict_vec;

struct rewriter {
	const struct report_request *request;
	struct sample_test test;
	int fd;
	uint32_t kinds;	      /* of the filters in use, with the test as one by image */
	bool divides_domains; /* some of what a domain did in the window may be left out */
	struct span window;
	struct intern files; /* by device and inode */
	struct chunk_position end;

	/* The recording that is being written. */
	struct writer *writer;
	struct arena strings;
	uint32_t recording_id;
	uint64_t end_time;
	struct part_copier copier;
	verdict_vec contexts, frames;
	struct buffer name;
};

static void rewriter_deinit(struct rewriter *rewriter)
{
	intern_deinit(&rewriter->files);
	writer_destroy(rewriter->writer);
	arena_deinit(&rewriter->strings);
	copier_deinit(&rewriter->copier);
	vec_deinit(&rewriter->contexts);
	vec_deinit(&rewriter->frames);
	buffer_deinit(&rewriter->name);
}

static uint64_t within_window(const struct rewriter *rewriter, uint64_t time)
{
	return time ? MAX(rewriter->window.start, MIN(time, rewriter->window.end)) : 0;
}

static struct error *begin_recording(struct rewriter *rewriter, const struct part *part)
{
	AUTO_BUFFER struct buffer command = { 0 };
	struct machine_def machine = part->machine;
	const char **strings[] = { &machine.host,	   &machine.kernel_release,
				   &machine.architecture,  &machine.cpu_model,
				   &machine.xen_version,   &machine.command,
				   &machine.xprof_version, &machine.oprofile.images };

	if (rewriter->kinds & ~(BY_TIME | FILTER_BIT(FILTER_EVENT)))
		append_bare_command(machine.command, &command);
	else
		command_line_redact(machine.command, &command);
	machine.command = buffer_string(&command);
	TRY_ALLOC(!command.failed);
	for (size_t i = 0; i < ARRAY_LEN(strings); i++)
		TRY_ALLOC(*strings[i] =
				  arena_copy(&rewriter->strings, *strings[i], strlen(*strings[i])));
	machine.start_time = within_window(rewriter, machine.start_time);
	rewriter->recording_id = part->recording_id;
	return writer_create(rewriter->fd, &machine, &rewriter->writer);
}

static struct error *end_recording(struct rewriter *rewriter, bool is_unfinished)
{
	CLEANUP(writer_destroyp) struct writer *writer = TAKE(rewriter->writer);

	if (!writer)
		return NULL;
	TRY(writer_finish(writer, rewriter->end_time,
			  is_unfinished ? ENDING_INTERRUPTED : ENDING_FINISHED));
	rewriter->end = writer_position(writer);
	return NULL;
}

static bool context_passes(struct rewriter *rewriter, const struct part *part, uint32_t id)
{
	const struct filter *filter = &rewriter->request->filter;
	const struct context_def *context = &part->contexts.data[id];
	uint8_t *verdict = &rewriter->contexts.data[id];

	if (*verdict == UNJUDGED)
		*verdict = filter_test_source(filter, &part->sources.data[context->source]) ||
					   filter_test_domain(
						   filter, &part->domains.data[context->domain]) ||
					   filter_test_context(filter, context)
				   ? FAILS
				   : PASSES;
	return *verdict == PASSES;
}

static bool frame_passes(struct rewriter *rewriter, const struct part *part, uint32_t id)
{
	const struct frame_def *frame = &part->frames.data[id];
	const struct image_def *image = &part->images.data[frame->image];
	const struct symbol_def *symbol = frame->symbol ? &part->symbols.data[frame->symbol] : NULL;
	uint8_t *verdict = &rewriter->frames.data[id];
	struct function_name name = { 0 };

	if (*verdict != UNJUDGED)
		return *verdict == PASSES;
	if (symbol && *symbol->name) {
		rewriter->name.len = 0;
		demangle(symbol->name, &rewriter->name);
		name = (struct function_name){ buffer_string(&rewriter->name), symbol->name,
					       symbol_address(image, symbol), NULL,
					       symbol->aliases };
	}
	*verdict = filter_test_function(&rewriter->request->filter, image, name.name ? &name : NULL)
			   ? FAILS
			   : PASSES;
	return *verdict == PASSES;
}

static void add_sample(struct rewriter *rewriter, const struct part *part,
		       const struct sample *sample)
{
	if (window_test(rewriter->window, sample->time) ||
	    !context_passes(rewriter, part, sample->context) ||
	    (rewriter->kinds & BY_FUNCTION &&
	     !frame_passes(rewriter, part, part->stacks.data[sample->stack].frame)) ||
	    !sample_test_passes(rewriter->test, part, sample))
		return;
	copy_sample(&rewriter->copier, *sample);
}

static uint32_t host_or(const struct part *part, uint32_t other)
{
	for (uint32_t id = 1; id < part->domains.len; id++)
		if (part->domains.data[id].name && part->domains.data[id].kind == DOMAIN_HOST)
			return id;
	return other;
}

/*
 * Lost samples may have been chosen ones, so they stay, without naming a guest that has no sample.
 * Time that no sample stands for is its whole domain's, as are vCPU times.
 */
static void add_loss(struct rewriter *rewriter, const struct part *part, struct loss loss)
{
	const struct filter *filter = &rewriter->request->filter;
	struct part_copier *copier = &rewriter->copier;

	if (window_test(rewriter->window, loss.time) ||
	    filter_test_source(filter, &part->sources.data[loss.source]) ||
	    filter_test_domain(filter, &part->domains.data[loss.domain]) ||
	    (rewriter->divides_domains && loss.kind == LOSS_UNSAMPLED))
		return;
	if (rewriter->divides_domains && !copier->domains.data[loss.domain])
		loss.domain = host_or(part, loss.domain);
	loss.source = copy_source(copier, loss.source);
	loss.domain = copy_domain(copier, loss.domain);
	writer_add_loss(rewriter->writer, &loss);
}

/* An interval that straddles an edge of the window counts in proportion, as in a report. */
static void add_vcpu_time(struct rewriter *rewriter, const struct part *part, struct vcpu_time time)
{
	uint64_t *const states[] = { &time.running_ns, &time.waiting_ns, &time.blocked_ns };
	const uint64_t length =
		saturating_add(saturating_add(time.running_ns, time.waiting_ns), time.blocked_ns);
	const struct span inside = span_within(
		(struct span){ time.time - MIN(length, time.time), time.time }, rewriter->window);

	if (rewriter->divides_domains || inside.start == inside.end ||
	    filter_test_domain(&rewriter->request->filter, &part->domains.data[time.domain]))
		return;
	for (size_t i = 0; i < ARRAY_LEN(states) && rewriter->kinds & BY_TIME; i++)
		*states[i] =
			(uint64_t)((__uint128_t)*states[i] * (inside.end - inside.start) / length);
	time.time = inside.end;
	time.domain = copy_domain(&rewriter->copier, time.domain);
	writer_add_vcpu_time(rewriter->writer, &time);
}

/* Settings from before the window may still be in force. */
static void add_domain_event(struct rewriter *rewriter, const struct part *part,
			     struct domain_event event)
{
	const struct filter *filter = &rewriter->request->filter;
	uint32_t outside = window_test(rewriter->window, event.time);

	if (event.kind == DOMAIN_EVENT_SETTINGS)
		outside &= FILTER_BIT(FILTER_UNTIL);
	if (event.kind == DOMAIN_EVENT_SERVICE) {
		outside = 0;
		served_withhold_name(&event.service.guest, filter);
	}
	if (event.kind == DOMAIN_EVENT_WAIT) {
		outside = !wait_clip(&event, rewriter->window);
		wait_withhold_holder(&event.wait, part->domains.data[event.domain].domid, filter);
	}
	if (outside || rewriter->divides_domains ||
	    filter_test_domain(filter, &part->domains.data[event.domain]))
		return;
	event.domain = copy_domain(&rewriter->copier, event.domain);
	writer_add_domain_event(rewriter->writer, &event);
}

/* It says which filters, but not their values: those may name what was left out. */
static struct error *add_notes(struct rewriter *rewriter)
{
	AUTO_BUFFER struct buffer options = { 0 };
	size_t left_out;

	if (!rewriter->kinds) {
		vec_each(note, &rewriter->copier.notes)
			if (note->code)
				writer_add_note(rewriter->writer, note);
		return NULL;
	}
	TRY(copy_harmless_notes(&rewriter->copier, &left_out));
	for (enum filter_kind kind = 0; kind < FILTER_KIND_COUNT; kind++)
		if (rewriter->kinds & FILTER_BIT(kind))
			buffer_printf(&options, "%s%s", options.len ? " " : "",
				      filter_option_name(kind));
	writer_add_note(rewriter->writer,
			NOTE(left_out ? NOTE_ARCHIVE_FILTERED_NOTES : NOTE_ARCHIVE_FILTERED,
			     .detail = buffer_string(&options)));
	TRY_ALLOC(!options.failed);
	return NULL;
}

static struct error *rewrite_part(struct rewriter *rewriter, struct reader *reader,
				  struct part *part)
{
	struct part_copier *copier = &rewriter->copier;

	TRY(check_domains_are_clear(&rewriter->request->filter, part));
	TRY(copier_begin_part(copier, rewriter->writer, part, &rewriter->request->filter));
	if (rewriter->kinds & BY_FUNCTION)
		TRY(symbolizer_apply(rewriter->request->symbolizer, part, false));
	rewriter->contexts.len = rewriter->frames.len = 0;
	TRY_ALLOC(vec_resize(&rewriter->contexts, part->contexts.len) &&
		  vec_resize(&rewriter->frames, part->frames.len));
	for (uint32_t id = 1; id < part->sources.len; id++)
		if (part->sources.data[id].name &&
		    !filter_test_source(&rewriter->request->filter, &part->sources.data[id]))
			copy_source(copier, id);
	for (uint32_t id = 1; id < part->domains.len && !rewriter->kinds; id++)
		if (part->domains.data[id].name)
			copy_domain(copier, id);
	for (;;) {
		const struct batch *batch;

		TRY(reader_next_batch(reader, &batch));
		if (!batch)
			break;
		vec_each(sample, &batch->samples)
			add_sample(rewriter, part, sample);
		vec_each(loss, &batch->losses)
			add_loss(rewriter, part, *loss);
		vec_each(time, &batch->vcpu_times)
			add_vcpu_time(rewriter, part, *time);
		vec_each(event, &batch->domain_events)
			add_domain_event(rewriter, part, *event);
	}
	copy_evidence(copier);
	rewriter->end_time = within_window(rewriter, part->end_time);
	return add_notes(rewriter);
}

static struct error *rewrite_file(struct rewriter *rewriter, struct reader *reader)
{
	for (struct damage told = { 0 };;) {
		struct part *part;

		TRY(reader_next_part(reader, &part));
		if (!part || part->recording_id != rewriter->recording_id)
			TRY(end_recording(rewriter, told.unfinished));
		if (!part)
			return NULL;
		if (rewriter->writer)
			writer_next_part(rewriter->writer, rewriter->end_time);
		else
			TRY(begin_recording(rewriter, part));
		TRY(rewrite_part(rewriter, reader, part));

		const struct damage now = *reader_damage(reader);

		if (now.places > told.places || now.samples > told.samples)
			writer_add_damage(
				rewriter->writer,
				&(struct damage){ .places = now.places - told.places,
						  .bytes = now.bytes - told.bytes,
						  .samples = now.samples - told.samples });
		told = now;
	}
}

static struct error *check_new(struct rewriter *rewriter, const char *path)
{
	const size_t before = rewriter->files.keys.len;
	struct stat status;

	if (stat(path, &status) < 0)
		return NULL;

	const uint64_t key[] = { status.st_dev, status.st_ino };

	TRY_ALLOC(intern_add(&rewriter->files, key, sizeof(key)));
	return rewriter->files.keys.len > before
		       ? NULL
		       : error_new("%s is given twice; give it once", path);
}

/* segment is NULL for an input that is a file. */
static struct error *rewrite_one(struct rewriter *rewriter, const struct input *input,
				 const struct segment_file *segment)
{
	CLEANUP(reader_destroyp) struct reader *reader = NULL;
	AUTO_BUFFER struct buffer path = { 0 };

	TRY(segment ? segment_open(input, segment, &path, &reader) : input_open(input, &reader));
	if (!reader)
		return NULL;
	TRY(check_new(rewriter, segment ? buffer_string(&path) : input->path));
	return rewrite_file(rewriter, reader);
}

struct error *rewrite_inputs(const struct report_request *request, struct sample_test test, int fd,
			     struct chunk_position *end)
{
	CLEANUP(rewriter_deinit)
	struct rewriter rewriter = { .request = request, .test = test, .fd = fd };
	CLEANUP(input_vec_deinit) input_vec inputs = { 0 };
	struct span recorded = { UINT64_MAX, 0 };

	rewriter.kinds = filter_kinds_in_use(&request->filter) |
			 (test.passes ? FILTER_BIT(FILTER_IMAGE) : 0);
	rewriter.divides_domains =
		rewriter.kinds & ~(BY_TIME | FILTER_BIT(FILTER_EVENT) | FILTER_BIT(FILTER_DOMAIN));
	TRY(inputs_list(request, &inputs));
	if (filter_has_time_of_day(&request->filter))
		TRY(inputs_measure(&inputs, &request->filter, &recorded));
	rewriter.window = filter_window(&request->filter, recorded);
	vec_each(input, &inputs) {
		if (input->folder < 0)
			TRY(rewrite_one(&rewriter, input, NULL));
		vec_each(segment, &input->segments)
			if (segment_overlaps(segment, rewriter.window))
				TRY(rewrite_one(&rewriter, input, segment));
	}
	if (!rewriter.end.sequence)
		return error_new("%s has no segment in that time; see xprof info",
				 request->inputs.data[0]);
	*end = rewriter.end;
	return NULL;
}
