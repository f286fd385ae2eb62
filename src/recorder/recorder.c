/*
 * The order of a recording: its forks, signals, privileges and threads, and their undoing. That
 * order is what keeps guests safe, so each step gives its reason.
 */
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <xprof/collector/sizes.h>
#include <xprof/stream/stack_ends.h>

#include <xprof/stream/output.h>

#include "resolver_process.h"
#include "shared_memory.h"
#include "sink/sink.h"
#include "state.h"

#define FINISH_TIMEOUT (60 * NS_PER_S)

/* Keeps the first error for the caller. was_told says that the user has had this one. */
static void keep_error(struct recorder *recorder, struct error *error, bool was_told)
{
	if (!error)
		return;

	/* The caller hears nothing until the command has ended, and then only of the first. */
	if (!was_told &&
	    (recorder->has_begun || recorder->collector.command.running || recorder->error)) {
		recorder->options->callbacks.tell_user(error->message);
		was_told = true;
	}
	if (!recorder->error && recorder->result->status == RECORDER_FINISHED)
		recorder->result->status = was_told ? RECORDER_FAILED : RECORDER_NOT_STARTED;
	error_keep_first(&recorder->error, error);
}

/* A limit on the size of files, or on address space, may allow only a smaller one. */
static struct error *make_ring(struct recorder *recorder)
{
	const uint64_t frequency = recorder_plan_perf(recorder);
	const struct perf_options *perf = &recorder->perf_options;

	AUTO_ERROR struct error *error =
		ring_init(&recorder->ring, feed_bytes(perf, frequency, this_machine_size()));

	if (!error)
		return NULL;
	ring_deinit(&recorder->ring);
	return ring_init(&recorder->ring, least_feed_bytes(perf));
}

static struct error *start_resolver(struct recorder *recorder)
{
	const struct recorder_options *options = recorder->options;
	struct resolver_process process = { .options = options,
					    .machine = &recorder->machine.def,
					    .ring = &recorder->ring };
	AUTO_CLOSE int output = -1;
	int ends[2];

	TRY(sink_create(options, &recorder->sink, &output));
	process.output = output;
	process.outcome = recorder->resolver_outcome = shared_memory_map(sizeof(*process.outcome));
	TRY_ALLOC(process.outcome);
	process.stack_ends = recorder->stack_ends = shared_memory_map(sizeof(struct stack_ends));
	TRY_ALLOC(process.stack_ends);
	TRY(make_ring(recorder));
	process.helpers = recorder->perf_options.helpers;
	TRY(broker_create(&recorder->broker, &process.link));

	AUTO_CLOSE int link = process.link.socket;

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
		return error_system(errno, "cannot start the resolver");

	AUTO_CLOSE int theirs = process.doorbell = ends[1];

	recorder->collector.feed = (struct feed){ .ring = &recorder->ring,
						  .doorbell = ends[0],
						  .tell_user = options->callbacks.tell_user,
						  .patient = true };
	recorder->resolver = fork();
	if (recorder->resolver == 0)
		resolver_process_run(&process);
	return recorder->resolver < 0 ? error_system(errno, "cannot start the resolver") : NULL;
}

static void announce_host(struct recorder *recorder)
{
	struct domain_message host = { .kind = DOMAIN_HOST };

	SET_TEXT(host.name, recorder->options->guests ? "Domain-0" : recorder->machine.def.host);
	feed_add_domain(&recorder->collector.feed, &host);
}

static void announce_own_processes(struct recorder *recorder)
{
	struct feed *feed = &recorder->collector.feed;

	feed_add_own_process(feed, getpid());
	feed_add_own_process(feed, recorder->resolver);
	if (recorder->options->sink.kind == SINK_MEMORY) /* the parent reports each segment */
		feed_add_own_process(feed, getppid());
}

static struct error *start_broker(struct recorder *recorder)
{
	const struct image_options *images = &recorder->options->images;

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

struct error *recorder_restore_xen(void (*tell_user)(const char *line))
{
	size_t recorders;

	TRY(xen_recover(&recorders));
	if (recorders)
		tell_user("an earlier xprof was killed outright; Xen and its guests have been put "
			  "back");
	return NULL;
}

/* Where the recording takes standard output, the command writes to standard error. */
static struct error *fork_command(struct command *command, const struct recorder_options *options)
{
	const char *path = options->sink.path;
	AUTO_CLOSE int kept = -1;

	if (options->sink.kind == SINK_FILE && strcmp(path, STANDARD_OUTPUT) == 0) {
		kept = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
		if (kept < 0 || dup2(STDERR_FILENO, STDOUT_FILENO) < 0)
			return error_system(errno, "cannot start %s", options->command[0]);
	}

	struct error *error = command_fork(command, options->command);

	if (kept >= 0)
		dup2(kept, STDOUT_FILENO);
	return error;
}

static struct error *set_up(struct recorder *recorder)
{
	const struct recorder_options *options = recorder->options;
	struct collector *collector = &recorder->collector;

	/* The command is forked first, to inherit nothing. */
	if (options->command)
		TRY(fork_command(&collector->command, options));

	AUTO_CLOSE int kernel_memory = options->notifies_systemd ? notifier_take_kcore() : -1;

	if (kernel_memory < 0 && xen_is_dom0())
		kernel_memory = kernel_memory_open();
	TRY(privileges_keep(PRIVILEGES_TO_SAMPLE | PRIVILEGES_TO_READ | PRIVILEGES_TO_WRITE |
			    PRIVILEGES_TO_GUARD));

	/* Signals are taken before Xen is touched, so that none can leave a guest paused. */
	collector->hangup_rotates = options->sink.rotation;
	TRY(collector_take_signals(collector));
	TRY(recorder_restore_xen(options->callbacks.tell_user));
	raise_file_limit();
	this_machine_init(&recorder->machine, options->command_line);
	recorder->machine.def.physical_cpus = xen_count_cpus();
	recorder->machine.def.oprofile = options->oprofile;

	/* The resolver is forked before Xen is opened, and the guardian before any thread. */
	TRY(start_resolver(recorder));
	announce_host(recorder);
	announce_own_processes(recorder);
	TRY(recorder_open_xen(recorder));
	broker_adopt_kernel_memory(recorder->broker, take_fd(&kernel_memory));
	TRY(start_broker(recorder));
	if (recorder->sink->ops->start)
		TRY(recorder->sink->ops->start(recorder->sink));
	feed_mark(&collector->feed, MESSAGE_PREPARE);
	return NULL;
}

static struct error *record(struct recorder *recorder)
{
	const struct recorder_options *options = recorder->options;
	struct collector *collector = &recorder->collector;

	TRY(set_up(recorder));
	if (!collector_await_resolver(collector, 0))
		return NULL;
	TRY(recorder_add_sources(recorder));

	struct message begin = { .type = MESSAGE_BEGIN, .time = monotonic_ns() };

	TRY(collector_start(collector));

	struct error *error = options->command ? command_start(&collector->command) : NULL;

	if (error) {
		recorder->result->status = RECORDER_COMMAND_NOT_RUN;
		return error;
	}

	/* Only now is an earlier recording moved aside, so a failed start changes nothing. */
	if (recorder->sink->ops->publish)
		TRY(recorder->sink->ops->publish(recorder->sink));
	TRY(privileges_keep(PRIVILEGES_TO_SAMPLE));
	recorder->has_begun = feed_try(&collector->feed, &begin, sizeof(begin), NULL);
	if (!recorder->has_begun)
		return error_new("the resolver has stopped taking data");
	if (options->callbacks.on_begin)
		options->callbacks.on_begin();
	return collector_run(collector, options->duration);
}

/* Whether it has finished the recording. */
static bool await_last_write(struct recorder *recorder)
{
	struct collector *collector = &recorder->collector;

	feed_mark(&collector->feed, MESSAGE_END);
	if (collector->feed.error) {
		keep_error(recorder, TAKE(collector->feed.error), false);
		return false;
	}

	/* A first Ctrl-C may only now have been read. A second one means: stop waiting. */
	for (int tries = 0; tries < 2; tries++)
		if (collector_await_resolver(collector, FINISH_TIMEOUT / 2))
			return true;
	return false;
}

/* Whether it has finished the recording. */
static bool end_resolver(struct recorder *recorder)
{
	const struct resolver_outcome *outcome = recorder->resolver_outcome;
	const bool has_finished = recorder->has_begun && await_last_write(recorder);
	const bool is_ending = has_finished || recorder->collector.reason == STOP_RESOLVER_GONE;
	int status = 0;

	if (!is_ending)
		kill(recorder->resolver, SIGKILL);

	/* One that is stuck on a disk does not die either, so it is not waited for. */
	if (!is_ending && recorder->has_begun) {
		keep_error(recorder,
			   error_new("gave up waiting for %s to be finished; check the disk",
				     recorder->options->sink.path),
			   false);
		return false;
	}
	waitpid(recorder->resolver, &status, 0);

	struct error *error = error_unpack(&outcome->error);

	if (!error && is_ending && (WIFSIGNALED(status) || !has_finished))
		error = error_new("the resolver process died (%s); what it had written can be read",
				  WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : "no signal");
	keep_error(recorder, error, outcome->has_told_user);
	recorder->result->totals = outcome->totals;
	return has_finished;
}

/* Sources stop first, so that Xen is restored whatever the disk or the command does. */
static void finish(struct recorder *recorder, struct error *error)
{
	struct recorder_result *result = recorder->result;
	struct collector *collector = &recorder->collector;
	struct command *command = &collector->command;
	const enum stop_reason reason = collector->reason;

	error_keep_first(&error, collector_stop(collector));
	if (error && recorder->has_begun)
		feed_note(&collector->feed, NOTE(NOTE_CUT_SHORT, .detail = error->message));
	keep_error(recorder, error, recorder->has_begun);

	const bool timed_out = reason == STOP_DURATION && command->running;

	if (timed_out)
		kill(command->pid, SIGTERM);
	result->is_complete = recorder->resolver > 0 && end_resolver(recorder);
	broker_destroy(TAKE(recorder->broker));
	xen_destroy(TAKE(recorder->xen));

	/* The sink comes after the command, which may have removed the output. */
	collector_await_command(collector);
	if (recorder->sink) {
		const bool command_failed = command->status && !timed_out && reason != STOP_SIGNAL;

		error = recorder->sink->ops->finish(recorder->sink, result->is_complete,
						    recorder->error || command_failed);
		result->is_complete &= !error;
		keep_error(recorder, error, false);
	}
	if (!recorder->has_begun && !recorder->error)
		result->status = RECORDER_INTERRUPTED;
	result->signal = collector->signal;
	if (!timed_out || command->status != STATUS_SIGNALLED + SIGTERM)
		result->command_status = command->status;
}

static void recorder_deinit(struct recorder *recorder)
{
	command_deinit(&recorder->collector.command);
	feed_deinit(&recorder->collector.feed);
	ring_deinit(&recorder->ring);
	vec_deinit(&recorder->perf_options.events);
	vec_deinit(&recorder->xen_options.events);
	if (recorder->stack_ends)
		munmap(recorder->stack_ends, sizeof(*recorder->stack_ends));
	if (recorder->resolver_outcome)
		munmap(recorder->resolver_outcome, sizeof(*recorder->resolver_outcome));
}

static void tell_nobody(const char *line)
{
	(void)line;
}

struct error *recorder_run(const struct recorder_options *options, struct recorder_result *result)
{
	struct recorder_options own = *options;
	CLEANUP(recorder_deinit) struct recorder recorder = { .options = &own, .result = result };

	own.callbacks.tell_user = own.callbacks.tell_user ?: tell_nobody;
	*result = (struct recorder_result){ .status = RECORDER_FINISHED };
	finish(&recorder, record(&recorder));
	return recorder.error;
}

void recorder_options_deinit(struct recorder_options *options)
{
	vec_deinit(&options->pids);
	vec_deinit(&options->tids);
	vec_deinit(&options->cpus);
	vec_deinit(&options->events);
	image_options_deinit(&options->images);
}
