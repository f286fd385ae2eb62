/* Lists a request's recordings and segments, and measures their time. */
#include "inputs.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <xprof/base/intern.h>
#include <xprof/base/io.h>
#include <xprof/symbolize/unpack.h>

#define LISTINGS_MAX 4

static void input_deinit(struct input *input)
{
	close_fd(&input->folder);
	vec_deinit(&input->segments);
}

void input_vec_deinit(input_vec *inputs)
{
	vec_each(input, inputs)
		input_deinit(input);
	vec_deinit(inputs);
}

/* A listing can miss a file that is renamed meanwhile, so it is repeated until two agree. */
static struct error *list_folder(struct input *input)
{
	segment_file_vec *segments = &input->segments;
	size_t count = SIZE_MAX, kept = 0;

	input->folder = open(input->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (input->folder < 0)
		return error_system(errno, "cannot list");
	for (int i = 0; i < LISTINGS_MAX && segments->len != count; i++) {
		count = i ? segments->len : SIZE_MAX;
		TRY(segments_list_readable(input->folder, segments));
	}
	vec_each(segment, segments)
		if (segment->size)
			segments->data[kept++] = *segment;
	segments->len = kept;
	if (!kept)
		return error_new("the folder has no segments with data; name a recording, or a "
				 "folder that xprof record --rotate writes");
	return NULL;
}

static int stand_in_of(const struct report_request *request, const char *path)
{
	vec_each(stand_in, &request->stand_ins)
		if (strcmp(stand_in->input, path) == 0)
			return stand_in->fd;
	return -1;
}

struct error *inputs_list(const struct report_request *request, input_vec *inputs)
{
	vec_each(path, &request->inputs) {
		const struct input input = { .path = *path,
					     .stand_in = stand_in_of(request, *path),
					     .folder = -1 };
		struct stat status;

		TRY_ALLOC(vec_push(inputs, input));
		if (input.stand_in >= 0 || stat(*path, &status) < 0 || !S_ISDIR(status.st_mode))
			continue;

		struct error *error = list_folder(BY_ID(*inputs, inputs->len));

		if (error)
			return error_wrap(error, "%s", *path);
	}
	return NULL;
}

/* What cannot be looked at is kept, for its reader to say why. */
static struct error *note_file(struct intern *files, int folder, const char *name, bool *is_new)
{
	const size_t before = files->keys.len;
	struct stat status;

	*is_new = true;
	if (strcmp(name, "-") == 0 || fstatat(folder, name, &status, 0) < 0)
		return NULL;

	const uint64_t key[] = { status.st_dev, status.st_ino };

	TRY_ALLOC(intern_add(files, key, sizeof(key)));
	*is_new = files->keys.len > before;
	return NULL;
}

static struct error *drop_known_segments(struct intern *files, struct input *input)
{
	size_t kept = 0;
	bool is_new;

	vec_each(segment, &input->segments) {
		TRY(note_file(files, input->folder, segment->name, &is_new));
		if (is_new)
			input->segments.data[kept++] = *segment;
	}
	input->segments.len = kept;
	return NULL;
}

/* Folders choose first, so that they stay whole. */
struct error *inputs_drop_repeats(input_vec *inputs)
{
	CLEANUP(intern_deinit) struct intern files = { 0 };

	if (inputs->len < 2)
		return NULL;
	vec_each(input, inputs)
		TRY(drop_known_segments(&files, input));
	for (size_t i = 0; i < inputs->len;) {
		struct input *input = &inputs->data[i];
		bool is_new = input->segments.len;

		if (input->folder < 0)
			TRY(note_file(&files, AT_FDCWD, input->path, &is_new));
		if (is_new) {
			i++;
			continue;
		}
		input_deinit(input);
		memmove(input, input + 1, (--inputs->len - i) * sizeof(*input));
	}
	return NULL;
}

struct error *input_open(const struct input *input, struct reader **out)
{
	return input->stand_in < 0 ? reader_open(input->path, out)
				   : reader_open_copy(input->path, input->stand_in, true, out);
}

static void widen(struct span *span, uint64_t start, uint64_t end)
{
	span->start = MIN(span->start, start);
	span->end = MAX(span->end, end);
}

struct span folder_span(const struct input *input)
{
	struct span span = { UINT64_MAX, 0 };

	vec_each(segment, &input->segments)
		widen(&span, segment->start, segment->end);
	return span;
}

/* A vCPU's time is written at the end of its interval, which may be in the next segment. */
bool segment_overlaps(const struct segment_file *segment, struct span window)
{
	return (segment->end >= window.start || !segment->finished) &&
	       segment->start < saturating_add(window.end, NS_PER_S);
}

static struct error *open_packed(const char *path, struct reader **out)
{
	AUTO_CLOSE int packed = -1;
	AUTO_CLOSE int plain = memfd_create("segment", MFD_CLOEXEC);
	struct error *error = plain < 0 ? error_system(errno, "cannot unpack")
					: open_regular(path, &packed) ?: unpack_file(packed, plain);

	return error ? error_wrap(error, "%s", path) : reader_open_copy(path, plain, false, out);
}

static struct error *open_listed(const struct input *input, const struct segment_file *segment,
				 struct buffer *path, struct reader **out)
{
	bool has_slash = input->path[strlen(input->path) - 1] == '/';

	path->len = 0;
	buffer_printf(path, "%s%s%s", input->path, has_slash ? "" : "/", segment->name);
	TRY_ALLOC(*buffer_string(path));
	return (segment->is_packed ? open_packed : reader_open)(buffer_string(path), out);
}

struct error *segment_open(const struct input *input, const struct segment_file *segment,
			   struct buffer *path, struct reader **out)
{
	CLEANUP(segment_file_vec_deinit) segment_file_vec now = { 0 };
	AUTO_ERROR struct error *error = open_listed(input, segment, path, out);

	if (!error || error->errnum != ENOENT || segment->finished)
		return TAKE(error);
	vec_each(listed, &input->segments)
		if (listed->number == segment->number && listed->finished)
			return NULL;
	TRY(segments_list(input->folder, &now));
	vec_each(renamed, &now)
		if (renamed->number == segment->number)
			return open_listed(input, renamed, path, out);
	return TAKE(error);
}

uint64_t batch_latest_time(const struct batch *batch, uint64_t latest)
{
	vec_each(sample, &batch->samples)
		latest = MAX(latest, sample->time);
	vec_each(time, &batch->vcpu_times)
		latest = MAX(latest, time->time);
	return latest;
}

/* Widens the span to take in a recording. Samples are read only where a part has no end. */
static struct error *measure(struct reader *reader, struct span *span)
{
	for (;;) {
		struct part *part;

		TRY(reader_next_part(reader, &part));
		if (!part)
			return NULL;
		widen(span, part->machine.start_time ?: UINT64_MAX,
		      MAX(part->machine.start_time, part->end_time));
		while (!part->end_time) {
			const struct batch *batch;

			TRY(reader_next_batch(reader, &batch));
			if (!batch)
				break;
			span->end = batch_latest_time(batch, span->end);
		}
	}
}

static struct error *measure_file(const struct input *input, struct span *span)
{
	CLEANUP(reader_destroyp) struct reader *reader = NULL;

	TRY(input_open(input, &reader));
	return measure(reader, span);
}

/* What is wrong with a segment is told when it is loaded. */
static void measure_segment(const struct input *input, const struct segment_file *segment,
			    struct span *span)
{
	CLEANUP(reader_destroyp) struct reader *reader = NULL;
	AUTO_BUFFER struct buffer path = { 0 };

	error_destroy(segment_open(input, segment, &path, &reader));
	if (reader)
		error_destroy(measure(reader, span));
}

/* Names are rounded to seconds. Only if that could move the window are the edges opened. */
struct error *inputs_measure(const input_vec *inputs, const struct filter *filter,
			     struct span *recorded)
{
	*recorded = (struct span){ UINT64_MAX, 0 };
	vec_each(input, inputs)
		if (input->folder < 0)
			TRY(measure_file(input, recorded));

	struct span least = *recorded, most = *recorded;

	vec_each(input, inputs) {
		vec_each(segment, &input->segments) {
			widen(&least, segment->start + NS_PER_S, segment->start);
			widen(&most, segment->start, segment->end);
		}
	}

	struct span one = filter_window(filter, least), other = filter_window(filter, most);

	if (one.start == other.start && one.end == other.end) {
		*recorded = most;
		return NULL;
	}
	vec_each(input, inputs)
		vec_each(segment, &input->segments)
			if (segment->start < least.start || segment->end >= least.end)
				measure_segment(input, segment, recorded);
	return NULL;
}
