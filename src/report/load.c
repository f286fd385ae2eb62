/* Reads a request's inputs, part by part, into a profile. */
#include "load.h"

#include <errno.h>
#include <string.h>

#include <xprof/report/oprofile.h>
#include <xprof/stream/command_line.h>

#include "formatting.h"
#include "inputs.h"
#include "redaction.h"
#include "samples.h"
#include "scheduling.h"
#include "timeline.h"
#include "unsampled.h"
#include "warnings.h"

#define BAD_SEGMENTS_NAMED 5

struct loader {
	struct profile *profile;
	struct translator translator;
	struct sample_adder samples;
	struct event_adder events;
	struct map vcpus; /* by account and vCPU; the index in the account, plus one */
	uint64_t samples_read;
	bool reader_failed; /* the latest error was the file's own */
};

/* What became of a folder's segments. */
struct folder_account {
	uint64_t read, deleted, unfinished, bad;
	bool is_in_progress;
};

static void loader_deinit(struct loader *loader)
{
	translator_deinit(&loader->translator);
	sample_adder_deinit(&loader->samples);
	event_adder_deinit(&loader->events);
	map_deinit(&loader->vcpus);
}

static struct error *add_loss(struct loader *loader, const struct loss *loss)
{
	struct profile *profile = loader->profile;
	struct translated source = loader->translator.sources.data[loss->source];
	struct translated domain = loader->translator.domains.data[loss->domain];
	struct stream *stream =
		BY_ID(profile->streams, BY_ID(profile->streams, source.id)->first_alike);
	struct table *table = BY_ID(profile->tables, stream->table);
	struct loss_sum *sum = &stream->losses[MIN(loss->kind, LOSS_KIND_COUNT)];

	if (loss->kind == LOSS_UNSAMPLED)
		return unsampled_add(&loader->samples, loss);
	if (source.rejected || domain.rejected || window_test(profile->window, loss->time))
		return NULL;
	sum->count = saturating_add(sum->count, loss->count);
	sum->ns = saturating_add(sum->ns, loss->ns);

	const bool is_of_samples = loss->kind == LOSS_SOURCE_FULL || loss->kind == LOSS_RING_FULL ||
				   loss->kind == LOSS_NOT_WRITTEN;
	const struct tally lost = { is_of_samples ? loss->count : 0,
				    loss->kind == LOSS_THROTTLED ? loss->ns : 0 };

	table->lost = saturating_add(table->lost, lost.samples);
	return timeline_add_loss(profile, (struct track){ stream->table, domain.id }, loss->time,
				 lost);
}

static void add_share(uint64_t *sum, uint64_t ns, uint64_t inside, uint64_t length)
{
	*sum = saturating_add(*sum, (uint64_t)((__uint128_t)ns * inside / length));
}

/* An interval that straddles an edge of the window counts in proportion. */
static struct error *add_vcpu_time(struct loader *loader, const struct vcpu_time *time)
{
	struct span window = loader->profile->window;
	uint32_t account_id = loader->translator.domains.data[time->domain].id;
	struct account *account = BY_ID(loader->profile->accounts, account_id);
	uint64_t key = pair_key(account_id, time->vcpu);
	uint64_t length = saturating_add(saturating_add(time->running_ns, time->waiting_ns),
					 time->blocked_ns);
	uint64_t before = 0, after = time->time - MIN(window.end, time->time);

	if (window.start)
		before = length - MIN(length, time->time - MIN(window.start, time->time));
	if (saturating_add(before, after) >= length)
		return NULL;
	if (!map_get(&loader->vcpus, key))
		TRY_ALLOC(vec_push(&account->vcpus, (struct vcpu_account){ .vcpu = time->vcpu }) &&
			  map_put(&loader->vcpus, key, account->vcpus.len));

	struct vcpu_account *vcpu = BY_ID(account->vcpus, map_get(&loader->vcpus, key));
	uint64_t inside = length - before - after;

	add_share(&vcpu->running_ns, time->running_ns, inside, length);
	add_share(&vcpu->waiting_ns, time->waiting_ns, inside, length);
	add_share(&vcpu->blocked_ns, time->blocked_ns, inside, length);
	account->has_untraced_times |= !time->traced;
	account->clock_stepped_back |= time->clock_stepped_back;
	if (!account->passes_filter)
		return NULL;

	uint64_t end = time->time - after, waited = 0;

	add_share(&waited, time->waiting_ns, inside, length);
	return timeline_add_wait(loader->profile, account_id,
				 (struct span){ end - MIN(inside, end), end }, waited);
}

static struct error *from_reader(struct loader *loader, struct error *error)
{
	loader->reader_failed = error && error->errnum != ENOMEM;
	return error;
}

static struct error *load_batches(struct loader *loader, struct reader *reader,
				  const struct part *part)
{
	struct profile *profile = loader->profile;
	struct recording *recording = BY_ID(profile->recordings, profile->recordings.len);

	recording->end_time = MAX(recording->end_time, part->end_time);
	for (;;) {
		const struct batch *batch;

		TRY(from_reader(loader, reader_next_batch(reader, &batch)));
		if (!batch)
			return timeline_add_recorded(
				profile, (struct span){ part->machine.start_time,
							part->end_time ?: recording->end_time });
		TRY(sample_adder_add(&loader->samples, batch));
		vec_each(loss, &batch->losses)
			TRY(add_loss(loader, loss));
		vec_each(time, &batch->vcpu_times)
			TRY(add_vcpu_time(loader, time));
		vec_each(event, &batch->domain_events)
			TRY(event_adder_add(&loader->events, event));
		loader->samples_read += batch->samples.len;
		if (profile->request->progress)
			profile->request->progress(loader->samples_read);
		if (!part->end_time)
			recording->end_time = batch_latest_time(batch, recording->end_time);
	}
}

/* A guest that was not profiled has no definition, and its notes say why to one who asks for it. */
static struct error *list_guests(const struct filter *filter, const struct part *part,
				 struct redactor *redactor)
{
	TRY(redactor_add_command(redactor, part->machine.command));
	vec_each(pattern, &filter->terms[FILTER_DOMAIN].patterns)
		TRY(redactor_add_name(redactor, *pattern, true));
	vec_each(domain, &part->domains)
		if (domain->name)
			TRY(redactor_add_domain(redactor, domain,
						!filter_test_domain(filter, domain)));
	vec_each(note, &part->notes) {
		const struct domain_def guest = { note->domid, DOMAIN_PV, note->name, "" };

		if (note->domid && !filter_test_domain(filter, &guest))
			TRY(redactor_add_domain(redactor, &guest, true));
	}
	return NULL;
}

/* A report on one guest may be for that guest's owner, who must not learn of the others. */
static struct error *add_notes(struct profile *profile, const struct part *part)
{
	CLEANUP(redactor_deinit) struct redactor redactor = { 0 };
	const struct filter *filter = &profile->request->filter;
	const bool is_filtered = filter->terms[FILTER_DOMAIN].typed;

	if (is_filtered)
		TRY(list_guests(filter, part, &redactor));
	vec_each(note, &part->notes)
		if (note->code && !(is_filtered && redactor_rejects(&redactor, note)))
			TRY_ALLOC(intern_add_string(&profile->notes, note_format(note).text));
	return NULL;
}

static struct error *load_part(struct loader *loader, struct reader *reader, struct part *part)
{
	struct profile *profile = loader->profile;

	TRY(check_domains_are_clear(&profile->request->filter, part));
	if (profile->request->symbolizer)
		TRY(symbolizer_apply(profile->request->symbolizer, part, profile->keeps_stacks));
	TRY(translator_begin_part(&loader->translator, part));
	TRY(sample_adder_begin_part(&loader->samples));
	TRY(add_notes(profile, part));

	struct recording *recording = BY_ID(profile->recordings, profile->recordings.len);
	const uint64_t start = recording->end_time;
	AUTO_ERROR struct error *error = load_batches(loader, reader, part);
	const struct span span =
		span_within((struct span){ start, recording->end_time }, profile->window);

	recording->recorded_ns += span.end - span.start;

	/* A segment that fails halfway keeps what was read of it. */
	if (error && !loader->reader_failed)
		return TAKE(error);
	loader->reader_failed = false;
	TRY(sample_adder_end_part(&loader->samples));
	return from_reader(loader, TAKE(error));
}

static bool is_same_machine(const struct machine_def *a, const struct machine_def *b)
{
	return a->host == b->host && a->kernel_release == b->kernel_release &&
	       a->xen_version == b->xen_version && a->cpu_model == b->cpu_model &&
	       a->command == b->command && a->xprof_version == b->xprof_version &&
	       a->cpus == b->cpus && a->physical_cpus == b->physical_cpus &&
	       a->oprofile.is_set == b->oprofile.is_set &&
	       a->oprofile.separate == b->oprofile.separate &&
	       a->oprofile.depth == b->oprofile.depth &&
	       a->oprofile.cpu_khz == b->oprofile.cpu_khz &&
	       a->oprofile.images == b->oprofile.images;
}

/* A folder's segments are one recording for as long as the machine and the command stay. */
static struct error *add_recording(struct profile *profile, struct machine_def machine,
				   const struct input *input)
{
	const char **strings[] = { &machine.host,	   &machine.kernel_release,
				   &machine.architecture,  &machine.cpu_model,
				   &machine.xen_version,   &machine.command,
				   &machine.xprof_version, &machine.oprofile.images };
	const char *folder = input->folder < 0 ? NULL : input->path;
	size_t count = profile->recordings.len;
	struct recording *last = count ? BY_ID(profile->recordings, count) : NULL;

	for (size_t i = 0; i < ARRAY_LEN(strings); i++)
		TRY(profile_keep(profile, strings[i]));
	if (!machine.oprofile.is_set) {
		/* OProfile's layouts show it as if operf had made it. */
		machine.oprofile.separate = SEPARATE_LIB | SEPARATE_KERNEL;
		machine.oprofile.depth = STACK_DEPTH_MAX;
	}
	profile->is_on_xen |= *machine.xen_version != 0;
	if (folder && last && last->folder == folder && is_same_machine(&last->machine, &machine)) {
		last->machine.start_time = MIN(last->machine.start_time, machine.start_time);
		last->end_time = MAX(last->end_time, machine.start_time);
		last->segments++;
		return NULL;
	}

	struct recording recording = { .machine = machine,
				       .end_time = machine.start_time,
				       .folder = folder,
				       .segments = !!folder };
	AUTO_BUFFER struct buffer command = { 0 };

	if (profile->request->filter.terms[FILTER_DOMAIN].typed)
		append_bare_command(machine.command, &command);
	else
		command_line_redact(machine.command, &command);
	TRY(profile_keep_buffer(profile, &command, &recording.public_command));
	TRY_ALLOC(vec_push(&profile->recordings, recording));
	return NULL;
}

static struct error *load_parts(struct loader *loader, const struct input *input,
				struct reader *reader)
{
	uint64_t recording_id = UINT64_MAX;

	for (;;) {
		struct part *part;

		TRY(from_reader(loader, reader_next_part(reader, &part)));
		if (!part)
			return NULL;
		if (part->recording_id != recording_id)
			TRY(add_recording(loader->profile, part->machine, input));
		recording_id = part->recording_id;
		TRY(load_part(loader, reader, part));
	}
}

static struct error *load_file(struct loader *loader, const struct input *input)
{
	CLEANUP(reader_destroyp) struct reader *reader = NULL;

	TRY(input_open(input, &reader));
	TRY(load_parts(loader, input, reader));
	return warn_of_damage(loader->profile, input->path, reader_damage(reader));
}

static struct error *load_segment(struct loader *loader, const struct input *input,
				  const struct segment_file *segment,
				  struct folder_account *account)
{
	CLEANUP(reader_destroyp) struct reader *reader = NULL;
	AUTO_BUFFER struct buffer path = { 0 };
	bool is_open = !segment->finished && segment == BY_ID(input->segments, input->segments.len);

	TRY(from_reader(loader, segment_open(input, segment, &path, &reader)));
	if (!reader)
		return NULL;
	TRY(load_parts(loader, input, reader));

	struct damage damage = *reader_damage(reader);

	account->read++;
	account->is_in_progress |= damage.unfinished && is_open;
	account->unfinished += damage.unfinished && !is_open;
	loader->profile->is_unfinished |= damage.unfinished;
	damage.unfinished = false;
	if (damage.places && ++account->bad > BAD_SEGMENTS_NAMED)
		return NULL;
	return warn_of_damage(loader->profile, buffer_string(&path), &damage);
}

static struct error *warn_of_folder(struct profile *profile, const char *path,
				    const struct folder_account *account)
{
	if (account->bad > BAD_SEGMENTS_NAMED)
		TRY(warn(profile, URGENT, NULL, "%s has %s more that are damaged or unreadable",
			 path, format_plural(account->bad - BAD_SEGMENTS_NAMED, "segment").text));
	if (account->deleted)
		TRY(warn(profile, URGENT, NULL,
			 "%s lost %s to deletion while it was read; this report has the rest", path,
			 format_plural(account->deleted, "segment").text));
	if (account->unfinished)
		TRY(warn(profile, URGENT, NULL,
			 "%s has %s: the recorder was killed or could not write; this report has "
			 "what was written",
			 path, format_plural(account->unfinished, "unfinished segment").text));
	if (account->is_in_progress)
		TRY(warn(profile, ORDINARY, NULL,
			 "the newest segment of %s is still open; this report has what was written "
			 "so far",
			 path));
	return NULL;
}

/* Keeps in *nothing why the folder gave no recording, which is a failure only if no input does. */
static struct error *load_folder(struct loader *loader, const struct input *input,
				 struct error **nothing)
{
	struct profile *profile = loader->profile;
	struct folder_account account = { 0 };
	struct span span = folder_span(input);

	vec_each(segment, &input->segments) {
		if (!segment_overlaps(segment, profile->window))
			continue;

		AUTO_ERROR struct error *error = load_segment(loader, input, segment, &account);

		if (!error)
			continue;
		if (!loader->reader_failed)
			return TAKE(error);
		if (error->errnum == ENOENT) {
			account.deleted++;
		} else {
			profile->is_damaged = true;
			if (++account.bad <= BAD_SEGMENTS_NAMED)
				TRY(warn(profile, URGENT, NULL, "a segment is left out: %s",
					 error->message));
		}
		error_keep_first(nothing, TAKE(error));
	}
	if (account.read || account.bad || account.deleted)
		return warn_of_folder(profile, input->path, &account);

	AUTO_ERROR struct error *error =
		error_new("%s has no segment in that time; its segments run from %s to %s",
			  input->path, format_time(span.start).text, format_time(span.end).text);

	TRY(warn(profile, URGENT, NULL, "%s", error->message));
	error_keep_first(nothing, TAKE(error));
	return NULL;
}

struct error *load_inputs(struct profile *profile)
{
	const struct report_request *request = profile->request;
	CLEANUP(loader_deinit) struct loader loader = { .profile = profile };
	CLEANUP(input_vec_deinit) input_vec inputs = { 0 };
	AUTO_ERROR struct error *nothing = NULL;
	struct span recorded = { UINT64_MAX, 0 };
	bool has_buckets = request_has_buckets(request);

	loader.translator.profile = profile;
	loader.samples.translator = loader.events.translator = &loader.translator;
	TRY(inputs_list(request, &inputs));
	TRY(inputs_drop_repeats(&inputs));
	if (has_buckets || filter_has_time_of_day(&request->filter))
		TRY(inputs_measure(&inputs, &request->filter, &recorded));
	profile->window = filter_window(&request->filter, recorded);
	if (has_buckets)
		timeline_begin(profile, span_within(recorded, profile->window));
	vec_each(input, &inputs)
		TRY(input->folder < 0 ? load_file(&loader, input)
				      : load_folder(&loader, input, &nothing));
	if (nothing && !profile->recordings.len)
		return TAKE(nothing);
	TRY(event_adder_finish(&loader.events, &loader.vcpus));
	if (!request->symbolizer)
		return NULL;
	if (symbolizer_debuginfod_error(request->symbolizer))
		TRY(warn(profile, URGENT, NULL, "%s",
			 symbolizer_debuginfod_error(request->symbolizer)));
	return symbolizer_finish(request->symbolizer);
}
