#include "resolver_process.h"

#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/socket.h>

#include <xprof/io.h>
#include <xprof/resolver.h>

#include "cmd.h"

#define FLUSH_INTERVAL (500 * NS_PER_MS)
/* Longer than a sample can wait in the kernel's ring, short of the collector being stopped. */
#define NEWS_DELAY (500 * NS_PER_MS)
#define MESSAGES_BETWEEN_CLOCKS 256

struct run {
	const struct resolver_process *process;
	struct writer *writer;
	struct resolver *resolver;
	bool begun, ended;
	uint64_t end_time;
	uint64_t next_flush;
};

static struct error *in_output(const struct run *run, struct error *error)
{
	if (!error)
		return NULL;
	return error_advise(error_wrap(error, "%s", run->process->options->output),
			    "the recording ends here, and what was written can be read");
}

static struct error *handle(struct run *run, const struct message *message)
{
	TRY(resolver_handle(run->resolver, message));
	if (message->type == MESSAGE_PREPARE)
		send(run->process->doorbell, "", 1, MSG_NOSIGNAL);
	if (message->type == MESSAGE_BEGIN) {
		writer_set_start(run->writer, resolver_wall_time(run->resolver, message->time));
		run->begun = true;
	}
	if (message->type == MESSAGE_END) {
		run->end_time = resolver_wall_time(run->resolver, message->time);
		run->ended = true;
	}
	return NULL;
}

static struct error *flush_if_due(struct run *run)
{
	uint64_t now = monotonic_ns();

	if (!run->begun || now < run->next_flush)
		return NULL;
	run->next_flush = now + FLUSH_INTERVAL;
	return in_output(run, writer_flush(run->writer));
}

static struct error *drain_ring(struct run *run)
{
	struct ring *ring = run->process->ring;
	const struct message *message;

	for (unsigned int count = 1; !run->ended && (message = ring_peek(ring)); count++) {
		TRY(handle(run, message));
		if (count % MESSAGES_BETWEEN_CLOCKS == 0) {
			resolver_tick(run->resolver, message->time);
			TRY(flush_if_due(run));
		}
		ring_release(ring, message);
	}
	resolver_tick(run->resolver, monotonic_ns() - NEWS_DELAY);
	return flush_if_due(run);
}

/* False once the collector has gone. */
static bool wait_for_doorbell(int doorbell)
{
	struct pollfd watched = { doorbell, POLLIN, 0 };
	char rings[256];

	return poll(&watched, 1, (int)(FLUSH_INTERVAL / NS_PER_MS / 2)) <= 0 ||
	       recv(doorbell, rings, sizeof(rings), 0) > 0;
}

static void say_totals(const struct run *run)
{
	struct resolver_totals totals = resolver_totals(run->resolver);
	char lost[64] = "";

	if (totals.lost)
		snprintf(lost, sizeof(lost), "; %" PRIu64 " more were lost", totals.lost);
	say("wrote %" PRIu64 " sample%s to %s (%.1f KiB)%s", totals.samples,
	    totals.samples == 1 ? "" : "s", run->process->options->output,
	    (double)writer_bytes_written(run->writer) / 1024, lost);
}

static struct error *resolve(const struct resolver_process *process)
{
	const struct record_options *options = process->options;
	CLEANUP(writer_destroyp) struct writer *writer = NULL;
	CLEANUP(resolver_destroyp) struct resolver *resolver = NULL;

	TRY(sandbox_enter());
	TRY(writer_create(process->output, &process->machine->def, &writer));
	TRY(resolver_create(
		&(struct resolver_options){ .link = &process->link,
					    .writer = writer,
					    .images = &options->images,
					    .unwinds = options->perf.stack_bytes,
					    .sees_whole_host = options->perf.system_wide,
					    .tell_user = tell_user },
		&resolver));

	struct run run = { .process = process, .writer = writer, .resolver = resolver };

	for (bool collecting = true; collecting && !run.ended;) {
		collecting = wait_for_doorbell(process->doorbell);
		TRY(drain_ring(&run));
	}
	if (!run.begun)
		return NULL;
	TRY(in_output(&run,
		      writer_finish(writer, run.ended ? run.end_time : clock_ns(CLOCK_REALTIME),
				    run.ended ? ENDING_FINISHED : ENDING_INTERRUPTED)));
	if (run.ended)
		say_totals(&run);
	send(process->doorbell, "", 1, MSG_NOSIGNAL);
	return NULL;
}

/* Signals stay blocked as in the collector: the resolver ends when that one has. */
_Noreturn void resolver_process_run(const struct resolver_process *process)
{
	const int keep[] = { process->link.socket, process->doorbell, process->output };

	prctl(PR_SET_NAME, "xprof-resolver");
	close_other_fds(keep, ARRAY_LEN(keep));
	close(STDIN_FILENO);
	close(STDOUT_FILENO);

	struct error *error = resolve(process);

	_exit(error ? fail(error, EXIT_FAILURE) : EXIT_SUCCESS);
}
