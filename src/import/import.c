#include "importer.h"

#include <inttypes.h>
#include <sys/stat.h>

/* A file without rounds is sorted in pieces of this size. */
#define QUEUE_MAX_BYTES (256U << 20)
#define START_ERROR NS_PER_S /* perf's own clock drifts from the others */

static enum code_files choose_code_files(const struct importer *importer)
{
	if (!importer->time.is_this_boot)
		return CODE_FILES_FOREIGN;
	vec_each(event, &importer->file.header.events)
		if (!event->attr.use_clockid || event->attr.clockid != CLOCK_MONOTONIC)
			return CODE_FILES_UNTIMED;
	return CODE_FILES_TIMED;
}

static struct past_run describe_run(const struct importer *importer)
{
	struct past_run run = { geteuid(), importer->machine.start_time - START_ERROR,
				importer->time.ended };
	struct stat status;

	if (fstat(importer->request->input, &status) == 0 && S_ISREG(status.st_mode))
		run.user = status.st_uid;
	return run;
}

static struct error *start_broker(struct importer *importer)
{
	const struct image_options *images = importer->request->images;

	TRY(broker_create(&importer->broker, &importer->link));
	broker_leave_this_boot(importer->broker);
	if (importer->time.is_this_boot)
		broker_offer_code_files(importer->broker, describe_run(importer));
	TRY(recorded_kernel_close(&importer->kernel, &importer->file.header,
				  importer->time.is_this_boot, importer->broker));
	if (images->vmlinux)
		TRY(broker_allow(importer->broker, images->vmlinux));
	vec_each(folder, &images->search_folders)
		TRY(broker_allow(importer->broker, *folder));
	return broker_start(importer->broker, (struct guest_server){ 0 });
}

static struct error *start_resolver(struct importer *importer)
{
	const struct perf_header *header = &importer->file.header;
	struct domain_message host = { .header = { MESSAGE_DOMAIN, sizeof(host), 0 } };

	importer->time = wall_time_find(header, importer->request->input, importer->queue.earliest,
					importer->queue.latest);
	importer->machine = (struct machine_def){
		.host = header->host ?: "",
		.kernel_release = header->release ?: "",
		.architecture = header->architecture ?: "",
		.cpu_model = header->cpu_model ?: "",
		.xen_version = "",
		.command = header->command ?: "perf record",
		.xprof_version = XPROF_VERSION,
		.cpus = header->cpus,
		.start_time = importer->queue.earliest + importer->time.offset,
		.flags = MACHINE_IMPORTED |
			 (importer->time.is_estimate ? MACHINE_START_ESTIMATED : 0),
	};
	TRY(start_broker(importer));
	TRY(writer_create(importer->request->output, &importer->machine, &importer->writer));
	TRY(resolver_create(&(struct resolver_options){ .link = &importer->link,
							.writer = importer->writer,
							.images = importer->request->images,
							.is_import = true,
							.wall_offset = importer->time.offset,
							.unwinds = importer->has_stack_copies,
							.code_files = choose_code_files(importer),
							.awaited_kernel = { recorded_kernel_offer,
									    &importer->kernel },
							.tell_user = importer->request->tell_user },
			    &importer->resolver));
	SET_TEXT(host.name, importer->machine.host);
	TRY(resolver_handle(importer->resolver, &host.header));
	TRY(resolver_handle(importer->resolver, &(struct message){ .type = MESSAGE_PREPARE }));
	return handover_start(&importer->handover, importer->resolver);
}

static struct error *resolve(void *context, struct message *message)
{
	struct importer *importer = context;

	message->time = message->time ?: importer->queue.earliest;
	if (message->type == MESSAGE_MAPPING) {
		struct mapping_message *mapping = (struct mapping_message *)message;

		if (!mapping->build_id.size)
			mapping->build_id =
				perf_header_build_id(&importer->file.header, mapping->path);
		if (!importer->time.is_this_boot)
			mapping->device = mapping->inode = 0;
	}
	if (message->type == MESSAGE_SAMPLE) {
		struct sample_message *sample = (struct sample_message *)message;
		const struct stack_copy *copy = sample_stack_copy(sample);

		/* Here, and not as it is read, so that all of its round has been seen. */
		if (importer->in_namespace && !sample->pid && sample->mode == MODE_KERNEL)
			sample->flags |= SAMPLE_OUTSIDE_NAMESPACE;
		if (copy && copy->borrowed)
			perf_file_release(&importer->file, copy->borrowed);
	}
	return handover_add(&importer->handover, message);
}

static struct error *flush(struct importer *importer, uint64_t limit)
{
	if (!importer->resolver)
		TRY(start_resolver(importer));
	TRY(queue_flush(&importer->queue, limit, resolve, importer));
	handover_tick(&importer->handover, MIN(limit, importer->queue.latest));
	return NULL;
}

/* Events without samples get their tables too, so that none seems to have been left out. */
static struct error *announce_events(struct importer *importer)
{
	vec_each(event, &importer->file.header.events)
		if (event->attr.type != PERF_TYPE_SOFTWARE ||
		    event->attr.config != PERF_COUNT_SW_DUMMY)
			TRY(importer_announce(importer, event));
	return NULL;
}

/* When a round ends, nothing is still to come that is older than the round before it. */
static struct error *read_records(struct importer *importer)
{
	struct queue *queue = &importer->queue;
	struct perf_event_header record;
	uint64_t settled = 0;
	struct cursor body;

	for (;;) {
		TRY(perf_file_next(&importer->file, &record, &body));
		if (!record.size)
			break;
		if (record.type == PERF_RECORD_FINISHED_ROUND) {
			if (settled)
				TRY(flush(importer, settled));
			settled = queue->latest;
			continue;
		}
		if (record.type == PERF_RECORD_SAMPLE && !importer->source_names.keys.len)
			TRY(announce_events(importer));
		if (!importer->has_stack_copies)
			perf_file_release(&importer->file, body.at);
		TRY(importer_translate(importer, &record, body));
		if (queue->messages.len > QUEUE_MAX_BYTES)
			TRY(flush(importer, UINT64_MAX));
	}
	if (!importer->file.header.events.len)
		return error_new("it describes no event, so it is empty or cut short");
	TRY(announce_events(importer));
	TRY(flush(importer, UINT64_MAX));
	TRY(handover_finish(&importer->handover));
	TRY(resolver_catch_up(importer->resolver));
	return resolver_handle(importer->resolver, &(struct message){ .type = MESSAGE_END });
}

static void warn(struct importer *importer, const char *text)
{
	importer->request->tell_user(text);
	writer_intern_note(importer->writer, text);
}

static void warn_of_what_is_left_out(struct importer *importer)
{
	AUTO_BUFFER struct buffer line = { 0 };

	if (importer->file.flaw)
		warn(importer, importer->file.flaw);
	if (importer->unreadable) {
		buffer_printf(&line,
			      "%" PRIu64 " records of the perf.data are malformed, and left out",
			      importer->unreadable);
		warn(importer, buffer_string(&line));
	}
	if (importer->time.is_estimate)
		warn(importer,
		     "times of day are estimates, as the perf.data does not have them, and its own "
		     "date may be that of a copy; run perf record with -k mono");
	vec_each(event, &importer->file.header.events) {
		const struct perf_event_attr *attr = &event->attr;

		if (attr->sample_type & PERF_SAMPLE_BRANCH_STACK)
			return warn(importer, "the branch stacks in perf's samples are left out");
		if (attr->sample_type & PERF_SAMPLE_READ && !(attr->read_format & PERF_FORMAT_ID))
			return warn(importer,
				    "the counts in perf's samples name no event, and are left out");
	}
}

static void importer_deinit(struct importer *importer)
{
	error_destroy(handover_finish(&importer->handover));
	resolver_destroy(importer->resolver);
	writer_destroy(importer->writer);
	if (importer->broker)
		close(importer->link.socket);
	broker_destroy(importer->broker);
	recorded_kernel_deinit(&importer->kernel);
	intern_deinit(&importer->source_names);
	count_history_deinit(&importer->counts);
	queue_deinit(&importer->queue);
	perf_file_deinit(&importer->file);
}

struct error *import_perf_data(const struct import_request *request, struct resolver_totals *totals)
{
	CLEANUP(importer_deinit) struct importer importer = { .request = request };
	struct error *error = perf_file_init(&importer.file, request->input);

	error = error ?: read_records(&importer);
	if (error)
		return error_wrap(error, "%s", request->name);
	warn_of_what_is_left_out(&importer);
	*totals = resolver_totals(importer.resolver);
	return writer_finish(importer.writer,
			     resolver_wall_time(importer.resolver, importer.queue.latest),
			     ENDING_FINISHED);
}
