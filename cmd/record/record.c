/* xprof record: what is said around a recording, and its exit status. */
#include "record.h"

#include <inttypes.h>
#include <string.h>

#include "analysis.h"

/* Callbacks have no context. */
static struct {
	bool is_quiet, leaves_guests_out, awaits_interrupt;
} telling;

static void say_at_start(void)
{
	if (telling.leaves_guests_out)
		say("-a samples dom0 alone; add --passive-domains=all for its guests");
	if (telling.awaits_interrupt)
		say("recording; press Ctrl-C to stop");
}

static void show_progress(uint64_t seconds, const struct recorder_totals *totals)
{
	char line[80];

	snprintf(line, sizeof(line),
		 "%" PRIu64 ":%02" PRIu64 "  %" PRIu64 " samples so far, %" PRIu64 " lost",
		 seconds / 60, seconds % 60, totals->samples, totals->lost);
	status_line_show(line);
}

static void say_totals(const struct sink_options *sink, const struct recorder_totals *totals)
{
	char segments[64] = "", lost[64] = "";

	if (sink->kind == SINK_FOLDER)
		snprintf(segments, sizeof(segments), " in %" PRIu64 " segment%s", totals->segments,
			 totals->segments == 1 ? "" : "s");
	if (totals->lost)
		snprintf(lost, sizeof(lost), "; %" PRIu64 " more were lost", totals->lost);
	say("wrote %" PRIu64 " sample%s to %s (%.1f KiB%s)%s", totals->samples,
	    totals->samples == 1 ? "" : "s", sink->path, (double)totals->bytes / 1024, segments,
	    lost);
}

int record_exit_status(const struct recorder_result *result, struct error *error)
{
	if (error && result->status != RECORDER_FAILED)
		say("%s", error->message);
	error_destroy(error);
	switch (result->status) {
	case RECORDER_FINISHED:
	case RECORDER_COMMAND_NOT_RUN:
		return result->command_status;
	case RECORDER_INTERRUPTED:
		return STATUS_SIGNALLED + result->signal;
	default:
		return EXIT_RECORD_FAILURE;
	}
}

int record_in_foreground(struct recorder_options *options)
{
	struct recorder_result result;
	struct error *error =
		options->sink.kind == SINK_FILE
			? check_images_kept(options->sink.path, OUTPUT_RECORDING, &options->images)
			: NULL;

	if (error)
		return fail(error, EXIT_RECORD_FAILURE);
	telling.awaits_interrupt =
		!options->command && !options->duration && !options->notifies_systemd;
	options->callbacks.on_begin = telling.is_quiet ? NULL : say_at_start;

	/* A status line would tangle with a command's output. */
	if (!telling.is_quiet && (!options->command || strcmp(options->command[0], "sleep") == 0)) {
		status_line_allow();
		options->callbacks.on_progress = show_progress;
	}
	error = recorder_run(options, &result);
	if (result.is_complete && (!telling.is_quiet || result.totals.lost))
		say_totals(&options->sink, &result.totals);
	return record_exit_status(&result, error);
}

int record_main(int argc, char **argv)
{
	CLEANUP(record_arguments_deinit) struct record_arguments arguments = { 0 };
	/* Options name files, so an ordinary user's extra reach goes before they are read. */
	struct error *error = privileges_limit_granted(PRIVILEGES_TO_SAMPLE | PRIVILEGES_TO_READ)
				      ?: record_arguments_read(&arguments, argc, argv);

	if (!error && arguments.wants_help)
		return fputs(record_help, stdout) < 0;
	error = error ?: record_arguments_finish(&arguments);
	arguments.options.sink.must_be_whole = true;
	telling.is_quiet = arguments.is_quiet;
	telling.leaves_guests_out =
		arguments.options.whole_host && !arguments.options.guests && xen_is_dom0();
	return error ? fail(error, EXIT_RECORD_FAILURE) : record_in_foreground(&arguments.options);
}
