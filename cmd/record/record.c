/* xprof record: sets up the processes and sources, runs them, and decides the exit status. */
#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "analysis.h"
#include "recorder.h"
#include "resolver_process.h"

#define EXIT_RECORD_FAILURE 125
#define FINISH_PATIENCE (60 * NS_PER_S)
#define RING_BYTES (8U << 20)
#define STACK_COPY_RING_BYTES (32U << 20)

static struct error *open_output(struct recorder *recorder, int *segment_store_link)
{
	const struct record_options *options = &recorder->options;

	if (!options->rotation) {
		TRY(check_images_kept(options->output, OUTPUT_RECORDING, &options->images));
		return output_init(&recorder->output, options->output, OUTPUT_RECORDING, tell_user);
	}
	return segment_store_create(
		&(struct segment_store_options){ options->output, options->keep_bytes,
						 options->keep_ns, options->hook, tell_user },
		&recorder->segment_store, segment_store_link);
}

static struct error *start_resolver(struct recorder *recorder)
{
	struct resolver_process process = { .options = &recorder->options,
					    .machine = &recorder->machine,
					    .ring = &recorder->ring };
	AUTO_CLOSE int segment_store_link = -1;
	int ends[2];

	TRY(open_output(recorder, &segment_store_link));
	process.totals = mmap(NULL, sizeof(*process.totals), PROT_READ | PROT_WRITE,
			      MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	TRY_ALLOC(process.totals != MAP_FAILED);
	recorder->totals = process.totals;
	process.output = recorder->segment_store ? segment_store_link : recorder->output.fd;
	TRY(ring_init(&recorder->ring,
		      recorder->options.perf.stack_bytes ? STACK_COPY_RING_BYTES : RING_BYTES));
	TRY(broker_create(&recorder->broker, &process.link));

	AUTO_CLOSE int link = process.link.socket;

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
		return error_system(errno, "cannot start the resolver");

	AUTO_CLOSE int theirs = process.doorbell = ends[1];

	recorder->collector.feed = (struct feed){ .ring = &recorder->ring,
						  .doorbell = ends[0],
						  .tell_user = tell_user,
						  .patient = true };
	recorder->resolver = fork();
	if (recorder->resolver == 0)
		resolver_process_run(&process);
	return recorder->resolver < 0 ? error_system(errno, "cannot start the resolver") : NULL;
}

static void announce_host(struct recorder *recorder)
{
	const struct machine_def *machine = &recorder->machine.def;
	struct domain_message host = { .kind = DOMAIN_HOST };

	SET_TEXT(host.name, recorder->options.passive_domains.len ? "Domain-0" : machine->host);
	feed_add_domain(&recorder->collector.feed, &host);
}

static struct error *start_broker(struct recorder *recorder)
{
	const struct image_options *images = &recorder->options.images;

	if (images->vmlinux)
		TRY(broker_allow(recorder->broker, images->vmlinux));
	if (images->xen)
		TRY(broker_allow(recorder->broker, images->xen));
	vec_each(folder, &images->search_folders)
		TRY(broker_allow(recorder->broker, *folder));
	return broker_start(
		recorder->broker,
		(struct guest_server){ recorder->xen ? xen_serve_guest : NULL, recorder->xen });
}

/* xenoprof takes the hardware events and owns the counters; perf gets what is left. */
static struct error *add_sources(struct recorder *recorder)
{
	struct record_options *options = &recorder->options;
	struct collector *collector = &recorder->collector;
	struct perf_options *perf = &options->perf;
	bool beside_xen = options->passive_domains.len || options->xen.sources;
	bool xenoprof = false;
	struct source *source;

	if (perf->system_wide)
		TRY(xen_add_dom0_clock(&collector->feed, &collector->sources));
	if (beside_xen)
		TRY(xen_add_sources(recorder->xen, &collector->sources, &xenoprof));
	vec_each(event, &options->events)
		if (!xenoprof || !event_is_hardware(event))
			TRY_ALLOC(vec_push(&perf->events, *event));
	if (!perf->events.len) {
		TRY(events_parse(beside_xen ? "cpu-clock" : "cycles", &perf->events));
		if (xenoprof)
			perf->rate.count = 0;
	}
	perf->command = collector->command.pid;
	TRY(perf_source_create(perf, &collector->feed, &source));
	return source_vec_adopt(&collector->sources, source);
}

struct error *record_put_xen_back(void)
{
	size_t recorders;

	TRY(xen_put_back(&recorders));
	if (recorders)
		say("an earlier xprof was killed outright; Xen and its guests have been put back");
	return NULL;
}

/* The command is forked first, to inherit nothing; the resolver next, before any Xen handle. */
static struct error *set_up(struct recorder *recorder)
{
	struct record_options *options = &recorder->options;
	struct collector *collector = &recorder->collector;

	if (options->command)
		TRY(command_fork(&collector->command, options->command));
	TRY(privileges_keep(PRIVILEGES_TO_SAMPLE | PRIVILEGES_TO_READ | PRIVILEGES_TO_WRITE |
			    PRIVILEGES_TO_GUARD));
	collector->hangup_rotates = options->rotation;
	TRY(collector_take_signals(collector));
	TRY(record_put_xen_back());
	raise_file_limit();
	this_machine_init(&recorder->machine, buffer_string(&options->command_line));
	recorder->machine.def.physical_cpus = xen_count_cpus();
	/* A status line would tangle with a command's output. */
	if (!options->is_quiet && (!options->command || strcmp(options->command[0], "sleep") == 0))
		status_line_allow();
	TRY(start_resolver(recorder));

	announce_host(recorder);
	TRY(recorder_open_xen(recorder));
	TRY(start_broker(recorder));
	if (recorder->segment_store)
		TRY(segment_store_start(recorder->segment_store));
	feed_mark(&collector->feed, MESSAGE_PREPARE);
	return NULL;
}

static struct error *record(struct recorder *recorder)
{
	struct collector *collector = &recorder->collector;
	struct command *command = &collector->command;

	TRY(set_up(recorder));
	if (!collector_await_resolver(collector, 0))
		return NULL;
	TRY(add_sources(recorder));
	if (recorder->options.is_service)
		TRY(notifier_add(&collector->sources));

	struct message begin = { .type = MESSAGE_BEGIN, .time = monotonic_ns() };

	TRY(collector_start(collector));

	struct error *error = command->pid ? command_start(command) : NULL;

	recorder->command_failed = error;
	TRY(error);
	if (!recorder->segment_store)
		TRY(output_publish(&recorder->output)
			    ?: finisher_start(&recorder->finisher, &recorder->output));
	TRY(privileges_keep(PRIVILEGES_TO_SAMPLE));
	recorder->begun = feed_try(&collector->feed, &begin, sizeof(begin), NULL);
	if (!recorder->begun)
		return error_new("the resolver has stopped taking data");
	if (!command->pid && !recorder->options.duration && !recorder->options.is_service &&
	    !recorder->options.is_quiet)
		say("recording; press Ctrl-C to stop");
	return collector_run(collector, recorder->options.duration);
}

/* Whether it finished the recording. It has said why not, unless it was killed. */
static bool end_resolver(struct recorder *recorder)
{
	struct collector *collector = &recorder->collector;
	bool finished = false;
	int status;

	if (recorder->resolver <= 0)
		return false;
	if (recorder->begun) {
		feed_mark(&collector->feed, MESSAGE_END);
		if (collector->feed.error)
			say("%s", collector->feed.error->message);
		/* A first Ctrl-C may only now have been read. A second one means: stop waiting. */
		for (int tries = 0; !collector->feed.error && !finished && tries < 2; tries++)
			finished = collector_await_resolver(collector, FINISH_PATIENCE / 2);
	}

	bool gone = finished || collector->reason == STOP_RESOLVER_GONE;

	if (!gone)
		kill(recorder->resolver, SIGKILL);
	if (!gone && recorder->begun)
		say("gave up waiting for %s to be finished; check the disk",
		    recorder->options.output);
	else if (waitpid(recorder->resolver, &status, 0) > 0 && gone && WIFSIGNALED(status))
		say("the resolver process died (%s); what it had written can be read",
		    strsignal(WTERMSIG(status)));
	return finished;
}

static void say_totals(const struct recorder *recorder)
{
	const struct written_totals totals = *recorder->totals;
	char segments[64] = "", lost[64] = "";

	if (recorder->options.rotation)
		snprintf(segments, sizeof(segments), " in %" PRIu64 " segment%s", totals.segments,
			 totals.segments == 1 ? "" : "s");
	if (totals.lost)
		snprintf(lost, sizeof(lost), "; %" PRIu64 " more were lost", totals.lost);
	say("wrote %" PRIu64 " sample%s to %s (%.1f KiB%s)%s", totals.samples,
	    totals.samples == 1 ? "" : "s", recorder->options.output, (double)totals.bytes / 1024,
	    segments, lost);
}

/* After the command has ended, as that is what may remove the output. */
static struct error *finish_output(struct recorder *recorder, bool is_written, bool command_failed)
{
	struct error *error = NULL;

	if (recorder->segment_store)
		return segment_store_finish(TAKE(recorder->segment_store));
	if (!recorder->finisher.output)
		return NULL;
	if (is_written)
		error = output_verify_recording(&recorder->output);
	error_keep_first(&error,
			 finisher_run(&recorder->finisher, !is_written || command_failed || error));
	return error;
}

static int finish(struct recorder *recorder, struct error *error)
{
	struct collector *collector = &recorder->collector;
	struct command *command = &collector->command;
	enum stop_reason reason = collector->reason;

	error_keep_first(&error, collector_stop(collector));
	if (error && recorder->begun)
		feed_warn(&collector->feed, "the recording was cut short: %s", error->message);
	else if (error)
		say("%s", error->message);

	bool timed_out = reason == STOP_DURATION && command->running;

	if (timed_out)
		kill(command->pid, SIGTERM);

	const bool is_written = end_resolver(recorder);
	bool succeeded = is_written && !error;

	error_destroy(error);
	broker_destroy(TAKE(recorder->broker));
	xen_destroy(TAKE(recorder->xen));
	collector_await_command(collector);
	error = finish_output(recorder, is_written,
			      !succeeded ||
				      (command->status && !timed_out && reason != STOP_SIGNAL));
	succeeded &= !error;
	if (error)
		fail(error, EXIT_RECORD_FAILURE);
	else if (is_written && !recorder->options.is_quiet)
		say_totals(recorder);

	if (recorder->command_failed)
		return command->status;
	if (!recorder->begun && reason == STOP_SIGNAL)
		return STATUS_SIGNALLED + collector->signal;
	if (!succeeded)
		return EXIT_RECORD_FAILURE;
	return timed_out && command->status == STATUS_SIGNALLED + SIGTERM ? 0 : command->status;
}

static void recorder_deinit(struct recorder *recorder)
{
	command_deinit(&recorder->collector.command);
	feed_deinit(&recorder->collector.feed);
	ring_deinit(&recorder->ring);
	output_deinit(&recorder->output);
	if (recorder->totals)
		munmap(recorder->totals, sizeof(*recorder->totals));
	record_options_deinit(&recorder->options);
}

int record_run(struct record_options *options)
{
	CLEANUP(recorder_deinit)
	struct recorder recorder = { .options = *options };

	*options = (struct record_options){ 0 };
	recorder.options.xen.images = &recorder.options.images;
	return finish(&recorder, record(&recorder));
}

int record_main(int argc, char **argv)
{
	CLEANUP(record_options_deinit) struct record_options options = { 0 };
	/* Options name files, so an ordinary user's extra reach goes before they are read. */
	struct error *error = privileges_limit_granted(PRIVILEGES_TO_SAMPLE | PRIVILEGES_TO_READ);

	error = error ?: record_options_parse(argc, argv, &options);
	if (error)
		return fail(error, EXIT_RECORD_FAILURE);
	if (!options.wants_help)
		return record_run(&options);
	record_print_help();
	return EXIT_SUCCESS;
}
