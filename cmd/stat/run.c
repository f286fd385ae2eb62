/* Counts until the command or the time ends, and writes the counts at each interval. */
#include "run.h"

#include <errno.h>
#include <sys/resource.h>

#include <xprof/collector/collector.h>
#include <xprof/stream/output.h>
#include <xprof/xen/xen.h>

#include "cmd.h"
#include "conversion.h"

/* How soon a new CPU or the end of a task is noticed, and how much a guest's end can hide. */
#define POLL_INTERVAL (100 * NS_PER_MS)

struct stat_state {
	struct stat_options *options;
	struct collector collector; /* for its signals and its command: it has no source */
	struct ring no_ring;
	struct counting *counting;
	struct xen_times *times;
	struct counts counts;
	struct buffer command_line;
	struct output output;
	FILE *to;
	size_t warnings_said;
	uint64_t read_at;
};

void stat_options_deinit(struct stat_options *options)
{
	vec_deinit(&options->counting.events);
	vec_deinit(&options->counting.places);
}

struct error *stat_limit_privileges(void)
{
	return privileges_limit_granted(PRIVILEGES_TO_SAMPLE);
}

struct error *stat_choose_scope(struct stat_options *options, enum count_scope scope,
				const char *list)
{
	struct counting_options *counting = &options->counting;

	if (counting->scope != SCOPE_COMMAND && counting->scope != scope)
		return error_new(
			"processes, threads, some CPUs and the whole host cannot be counted "
			"together; give one of them");
	counting->scope = scope;
	if (!list)
		return NULL;
	TRY(parse_number_list(list, INT32_MAX, &counting->places));
	return scope == SCOPE_CPUS || counting->places.data[0] ? NULL : error_new("0 is no task");
}

static void run_deinit(struct stat_state *run)
{
	command_deinit(&run->collector.command);
	counting_destroy(run->counting);
	xen_times_destroy(run->times);
	vec_deinit(&run->counts.rows);
	vec_deinit(&run->counts.domains);
	string_vec_deinit(&run->counts.warnings);
	buffer_deinit(&run->command_line);
	output_deinit(&run->output);
}

static struct error *open_output(struct stat_state *run)
{
	if (run->options->output) {
		TRY(check_packed_output(run->options->output));
		TRY(output_init(&run->output, run->options->output, OUTPUT_REPORT, tell_user));
	}
	run->to = run->output.stream ?: stdout;
	return NULL;
}

static struct error *open_xen(struct stat_state *run)
{
	AUTO_ERROR struct error *error =
		run->options->shows_domains && xen_is_dom0() ? xen_times_create(&run->times) : NULL;

	return error ? add_warning(&run->counts.warnings, "the times of guests are left out: %s",
				   error->message)
		     : NULL;
}

/* The command is forked first, to inherit nothing. */
static struct error *set_up(struct stat_state *run)
{
	struct stat_options *options = run->options;
	struct collector *collector = &run->collector;

	if (options->command)
		TRY(command_fork(&collector->command, options->command));
	for (char **word = options->command; word && *word; word++)
		buffer_printf(&run->command_line, "%s%s", word == options->command ? "" : " ",
			      *word);
	run->counts = (struct counts){
		.scope = options->counting.scope,
		.command = options->command ? buffer_string(&run->command_line) : NULL,
		.interval_ns = options->interval,
	};
	collector->feed = (struct feed){ .ring = &run->no_ring, .doorbell = -1 };
	TRY(collector_take_signals(collector));
	raise_file_limit();
	options->counting.command = collector->command.pid;
	TRY(counting_create(&options->counting, &run->counts.warnings, &run->counting));
	TRY(open_xen(run));
	return open_output(run);
}

static struct error *take_counts(struct stat_state *run)
{
	uint64_t now = monotonic_ns();

	run->counts.elapsed_ns = now - run->read_at;
	run->counts.end_time = clock_ns(CLOCK_REALTIME);
	run->read_at = now;
	if (run->times)
		TRY(xen_times_read(run->times, &run->counts.domains));
	return counting_read(run->counting, &run->counts.rows);
}

static struct error *write_counts(struct stat_state *run)
{
	const string_vec *warnings = &run->counts.warnings;

	TRY(run->options->write(&run->counts, run->to));
	if (fflush(run->to) != 0 || ferror(run->to))
		return error_system(errno, "cannot write the counts");
	/* So that intervals can be followed. */
	if (run->output.stream && run->options->interval)
		TRY(output_publish(&run->output));
	while (run->warnings_said < warnings->len)
		say("%s", warnings->data[run->warnings_said++]);
	return NULL;
}

static struct error *start(struct stat_state *run)
{
	struct command *command = &run->collector.command;

	if (!command->pid && !run->options->duration)
		say("counting; press Ctrl-C, or kill -INT %d, to stop", getpid());
	if (run->times)
		TRY(xen_times_read(run->times, &run->counts.domains));
	run->read_at = monotonic_ns();
	TRY(counting_switch(run->counting, true));
	return command->pid ? command_start(command) : NULL;
}

/* It leaves the last stretch to be taken. */
static struct error *count_until_stopped(struct stat_state *run)
{
	const struct stat_options *options = run->options;
	struct collector *collector = &run->collector;
	uint64_t end =
		options->duration ? saturating_add(run->read_at, options->duration) : UINT64_MAX;
	uint64_t due =
		options->interval ? saturating_add(run->read_at, options->interval) : UINT64_MAX;

	for (uint64_t now = monotonic_ns(); now < end; now = monotonic_ns()) {
		if (now >= due) {
			TRY(take_counts(run));
			TRY(write_counts(run));
			due += ((now - due) / options->interval + 1) * options->interval;
			continue;
		}
		TRY(collector_run(collector, MIN(MIN(due, end) - now, POLL_INTERVAL)));
		if (collector->reason != STOP_DURATION ||
		    (!collector->command.pid && counting_has_ended(run->counting)))
			return NULL;
		TRY(counting_follow_cpus(run->counting));
		if (run->times)
			TRY(xen_times_look(run->times));
	}
	collector->reason = STOP_DURATION;
	return NULL;
}

static uint64_t timeval_ns(struct timeval time)
{
	return (uint64_t)time.tv_sec * NS_PER_S + (uint64_t)time.tv_usec * NS_PER_US;
}

static struct error *count(struct stat_state *run)
{
	struct counts *counts = &run->counts;
	struct rusage before, after;

	TRY(set_up(run));
	/* A shell that has become xprof leaves it the times of its earlier children. */
	getrusage(RUSAGE_CHILDREN, &before);
	TRY(start(run));
	TRY(count_until_stopped(run));
	TRY(counting_switch(run->counting, false));
	TRY(take_counts(run));
	getrusage(RUSAGE_CHILDREN, &after);
	counts->has_usage = counts->scope == SCOPE_COMMAND && !counts->interval_ns &&
			    !run->collector.command.running;
	counts->user_ns = timeval_ns(after.ru_utime) - timeval_ns(before.ru_utime);
	counts->system_ns = timeval_ns(after.ru_stime) - timeval_ns(before.ru_stime);
	return write_counts(run);
}

int stat_run(struct stat_options *options)
{
	CLEANUP(run_deinit) struct stat_state run = { .options = options };
	struct command *command = &run.collector.command;
	struct error *error = count(&run);
	bool timed_out = !error && run.collector.reason == STOP_DURATION && command->running;

	if (error)
		say("%s", error->message);
	if (timed_out)
		kill(command->pid, SIGTERM);
	collector_await_command(&run.collector);
	if (!error && run.output.stream && (error = output_finish(&run.output, false)))
		say("%s", error->message);
	error_destroy(error);
	if (error)
		return EXIT_FAILURE;
	if (!command->status || (timed_out && command->status == STATUS_SIGNALLED + SIGTERM))
		return EXIT_SUCCESS;
	say("the command failed, with status %d", command->status);
	return EXIT_FAILURE;
}
