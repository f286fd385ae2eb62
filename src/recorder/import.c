/* Connects a perf.data to a resolver, in one process and with the user's own rights. */
#include <xprof/recorder/import.h>

#include <xprof/collector/broker.h>
#include <xprof/import/import.h>

#include "resolver_thread.h"

struct import {
	struct importer *source;
	struct broker *broker;
	struct broker_link link;
	struct writer *writer;
	struct resolver *resolver;
	struct resolver_thread thread;
};

static void import_deinit(struct import *import)
{
	error_destroy(resolver_thread_finish(&import->thread));
	resolver_destroy(import->resolver);
	writer_destroy(import->writer);
	if (import->broker)
		close(import->link.socket);
	broker_destroy(import->broker);
	importer_destroy(import->source);
}

static struct error *start_broker(struct import *import, const struct image_options *images)
{
	TRY(broker_create(&import->broker, &import->link));
	broker_set_origin(import->broker, importer_origin(import->source));
	if (images->vmlinux)
		TRY(broker_allow(import->broker, images->vmlinux));
	vec_each(folder, &images->search_folders)
		TRY(broker_allow(import->broker, *folder));
	return broker_start(import->broker, (struct guest_server){ 0 });
}

static struct error *resolve(struct import *import, const struct import_options *options)
{
	TRY(importer_open(options->input, &import->source));
	TRY(start_broker(import, options->images));
	TRY(writer_create(options->output, importer_machine(import->source), &import->writer));
	TRY(resolver_create(
		&(struct resolver_options){ .link = &import->link,
					    .writer = import->writer,
					    .images = options->images,
					    .unwinds = importer_needs_tables(import->source),
					    .wants_huge_pages = true,
					    .tell_user = options->tell_user },
		&import->resolver));
	TRY(resolver_thread_start(&import->thread, import->resolver, options->tell_user));
	TRY(importer_run(import->source, resolver_thread_send, &import->thread));
	return resolver_thread_finish(&import->thread);
}

struct error *recorder_import(const struct import_options *options, struct resolver_totals *totals)
{
	CLEANUP(import_deinit) struct import import = { 0 };
	struct error *error = resolve(&import, options);

	if (error)
		return error_wrap(error, "%s", options->name);
	*totals = resolver_totals(import.resolver);
	return writer_finish(import.writer,
			     resolver_wall_time(import.resolver, importer_end_time(import.source)),
			     ENDING_FINISHED);
}
