/* Runs doctor's recordings within a time limit, and reads them back. */
#include "trial.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>

#define WATCH_INTERVAL (100 * NS_PER_MS)

static struct error *prepare_child(void *context)
{
	int *gate = context;
	char nothing;

	close_fd(&gate[1]);
	if (TEMP_FAILURE_RETRY(read(gate[0], &nothing, 1)) < 0)
		return error_system(errno, "cannot start the recorder");
	/* A command's messages would come between doctor's lines. */
	dup2(open("/dev/null", O_WRONLY | O_CLOEXEC), STDERR_FILENO);
	return NULL;
}

static void watch(const struct trial_plan *plan)
{
	if (plan->watch)
		plan->watch(plan->context);
}

/* The watcher may open Xen, whose handles the recorder must not inherit. So it is forked first. */
static struct error *start(const struct trial_plan *plan, const struct recorder_options *options,
			   struct recorder_child *child)
{
	int gate[2];

	if (pipe2(gate, O_CLOEXEC) < 0)
		return error_system(errno, "cannot start the recorder");
	fflush(stdout);

	struct error *error = recorder_child_start(child, options, prepare_child, gate);

	if (!error)
		watch(plan);
	close(gate[0]);
	close(gate[1]);
	return error;
}

static struct error *await_end(const struct trial_plan *plan, struct recorder_child *child)
{
	struct recorder_result result;

	while (plan->deadline && !recorder_child_has_ended(child)) {
		if (monotonic_ns() > plan->deadline) {
			/* Its guardian undoes whatever it has left in Xen. */
			kill(child->pid, SIGKILL);
			return error_new("the recording did not end in time");
		}
		sleep_ns(WATCH_INTERVAL);
		watch(plan);
	}
	TRY(recorder_child_wait(child, &result));
	watch(plan);
	if (!result.is_complete || result.signal || result.command_status)
		return error_new("the trial was interrupted, or its command failed");
	return NULL;
}

struct error *trial_record(const struct trial_plan *plan, struct memory_segment *out)
{
	CLEANUP(recorder_options_deinit) struct recorder_options options = plan->options;
	CLEANUP(recorder_child_deinit) struct recorder_child child = { 0 };

	options.command_line = "xprof doctor";
	options.sink.kind = SINK_MEMORY;
	if (plan->event)
		TRY(events_parse(plan->event, &options.events));
	TRY(start(plan, &options, &child));
	TRY(await_end(plan, &child));
	return recorder_child_take_segment(&child, out);
}

struct error *trial_read(const struct memory_segment *recording, struct trial_reader taker)
{
	CLEANUP(reader_destroyp) struct reader *reader = NULL;
	const struct batch *batch;
	struct part *part;

	TRY(reader_open(recording->path, &reader));
	TRY(reader_next_part(reader, &part));
	TRY(taker.take_part(taker.context, part));
	for (;;) {
		TRY(reader_next_batch(reader, &batch));
		if (!batch)
			return NULL;
		taker.take_batch(taker.context, part, batch);
	}
}
