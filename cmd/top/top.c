/* xprof top: a recorder that hands over a segment in memory at each interval, and its report. */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>

#include <xprof/base/intern.h>
#include <xprof/recorder/child.h>
#include <xprof/report/report.h>

#include "cmd.h"
#include "record/record.h"
#include "screen.h"

#define POLL_INTERVAL_MS 100
#define PLAIN_ROWS 15
#define ROWS_ABOUT_A_TABLE 9

static const char help[] =
	"Usage: xprof top [--interval TIME] [options of record] [-- command [args]]\n"
	"\n"
	"Show, live, where the time goes: domains above, functions below. With nothing\n"
	"else to sample, it takes the whole host, and all guests in a dom0. When the\n"
	"output is no terminal, it prints one report after another.\n"
	"\n"
	"      --interval TIME   how long each view covers; default 2s\n"
	"  -h, --help            show this; xprof record --help has the other options\n"
	"\n"
	"Keys: d next domain, a all domains, p or space pause, q quit.\n";

struct top {
	struct screen screen;
	struct recorder_child recorder;
	int output;		/* of the recorder and the command, while the screen is ours */
	struct buffer messages; /* the latest of that */
	struct memory_segment shown;
	u32_vec domids;
	size_t tables;
	size_t chosen; /* an index into domids, plus one; 0 for all */
	bool paused;
};

static volatile sig_atomic_t asked_to_quit, resized;

static void on_signal(int number)
{
	if (number == SIGWINCH)
		resized = 1;
	else
		asked_to_quit = 1;
}

/* The screen and the keys are ours, so the command gets neither. */
static struct error *prepare_recorder(void *context)
{
	const int output = *(const int *)context;

	prctl(PR_SET_PDEATHSIG, SIGTERM);
	if (output >= 0) {
		dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
		dup2(output, STDOUT_FILENO);
		dup2(output, STDERR_FILENO);
	}
	return NULL;
}

static struct error *start_recorder(struct top *top, const struct recorder_options *options)
{
	int ends[2] = { -1, -1 };

	fflush(stdout);
	if (top->screen.is_open && pipe2(ends, O_CLOEXEC) < 0)
		return error_system(errno, "cannot start the recorder");

	AUTO_CLOSE int theirs = ends[1];

	top->output = ends[0];
	return recorder_child_start(&top->recorder, options, prepare_recorder, &theirs);
}

static struct error *list_contents(struct top *top, const char *path)
{
	CLEANUP(reader_destroyp) struct reader *reader = NULL;
	CLEANUP(intern_deinit) struct intern events = { 0 };
	struct part *part;

	TRY(reader_open(path, &reader));
	TRY(reader_next_part(reader, &part));
	vec_each(source, &part->sources)
		TRY_ALLOC(!source->name || intern_add_string(&events, source->event));
	top->tables = MAX(events.keys.len, 1);

	uint32_t chosen = top->chosen ? top->domids.data[top->chosen - 1] : NO_NUMBER;

	top->domids.len = top->chosen = 0;
	vec_each(domain, &part->domains) {
		TRY_ALLOC(!domain->name || vec_push(&top->domids, domain->domid));
		if (domain->name && domain->domid == chosen)
			top->chosen = top->domids.len;
	}
	return NULL;
}

static struct error *write_view(struct top *top, FILE *to)
{
	const char *input = top->shown.path;
	CLEANUP(profile_destroyp) struct profile *profile = NULL;
	struct report_request request = { 0 };
	CLEANUP(filter_deinit) struct filter filter = { 0 };
	char domid[16];

	TRY(list_contents(top, input));
	if (top->chosen) {
		snprintf(domid, sizeof(domid), "%u", top->domids.data[top->chosen - 1]);
		TRY(filter_add(&filter, FILTER_DOMAIN, domid));
	}

	size_t each = (screen_rows() - MIN(screen_rows(), 5)) / top->tables;
	size_t around = ROWS_ABOUT_A_TABLE + (top->chosen ? 1 : top->domids.len);

	request.top = top->screen.is_open ? MAX(each, around + 3) - around : PLAIN_ROWS;
	request.inputs = (typeof(request.inputs)){ &input, 1, 1 };
	request.filter = filter;
	request.is_live = true;
	request.columns = top->screen.is_open ? screen_columns() : 0;
	TRY(report_format_find("text", &request.format));
	TRY(profile_load(&request, &profile));
	return profile_write(profile, to);
}

static const char *last_message(struct top *top)
{
	const char *all = buffer_string(&top->messages);
	const char *start = all + top->messages.len - (top->messages.len > 0);

	while (start > all && start[-1] != '\n')
		start--;
	return start;
}

static struct error *show(struct top *top)
{
	AUTO_BUFFER struct buffer footer = { 0 };
	AUTO_FREE char *text = NULL;
	size_t size;

	if (!top->screen.is_open)
		return *top->shown.path ? write_view(top, stdout) ?: (putchar('\n'), NULL) : NULL;

	FILE *view = open_memstream(&text, &size);

	TRY_ALLOC(view);
	struct error *error = *top->shown.path ? write_view(top, view) : NULL;

	fclose(view);
	TRY(error);
	buffer_printf(&footer, " d domain  a all  p %s  q quit  %s%s",
		      top->paused ? "go on" : "pause", top->paused ? "PAUSED  " : "",
		      last_message(top));
	screen_draw(size ? text : "Sampling...", buffer_string(&footer));
	return NULL;
}

/* While paused, new segments are dropped. */
static struct error *take_segments(struct top *top)
{
	for (;;) {
		struct memory_segment next = { 0 };

		TRY(recorder_child_take_segment(&top->recorder, &next));
		if (!*next.path)
			return NULL;
		memory_segment_deinit(top->paused ? &next : &top->shown);
		if (top->paused)
			continue;
		top->shown = next;
		TRY(show(top));
	}
}

static void take_key(struct top *top)
{
	char key;

	if (read(STDIN_FILENO, &key, 1) != 1 || key == 'q')
		asked_to_quit = 1;
	else if (key == 'd' || key == '\t')
		top->chosen = (top->chosen + 1) % (top->domids.len + 1);
	else if (key == 'a')
		top->chosen = 0;
	else if (key == 'p' || key == ' ')
		top->paused = !top->paused;
}

static void take_messages(struct top *top)
{
	char text[4096];
	ssize_t count = read(top->output, text, sizeof(text));

	if (count <= 0)
		return close_fd(&top->output);
	if (top->messages.len > 16 * sizeof(text))
		top->messages.len = 0;
	buffer_append(&top->messages, text, (size_t)count);
}

static struct error *watch(struct top *top)
{
	TRY(show(top));
	for (bool has_ended = false; !asked_to_quit && !has_ended;) {
		struct pollfd watched[] = {
			{ top->screen.reads_keys ? STDIN_FILENO : -1, POLLIN, 0 },
			{ top->output, POLLIN, 0 },
			{ top->recorder.segments, POLLIN, 0 },
		};

		poll(watched, ARRAY_LEN(watched), POLL_INTERVAL_MS);
		if (watched[0].revents)
			take_key(top);
		if (watched[1].revents)
			take_messages(top);
		if (top->screen.is_open && (watched[0].revents || resized)) {
			resized = 0;
			TRY(show(top));
		}
		has_ended = recorder_child_has_ended(&top->recorder);
		TRY(take_segments(top));
	}
	return NULL;
}

/* Nothing more is read from it, so it must not wait for that. */
static void stop_recorder(struct top *top)
{
	struct recorder_result result;

	kill(top->recorder.pid, SIGTERM);
	close_fd(&top->output);
	close_fd(&top->recorder.segments);
	error_destroy(recorder_child_wait(&top->recorder, &result));
}

/* For a recorder that has ended by itself. If it failed, what the screen hid is shown. */
static int explain_end(struct top *top)
{
	struct recorder_result result;
	struct error *error = recorder_child_wait(&top->recorder, &result);

	for (struct pollfd output = { top->output, POLLIN, 0 };
	     top->output >= 0 && poll(&output, 1, 0) > 0;)
		take_messages(top);
	if (result.status != RECORDER_FINISHED || result.command_status)
		fputs(buffer_string(&top->messages), stderr);
	return record_exit_status(&result, error) && !asked_to_quit ? EXIT_FAILURE : EXIT_SUCCESS;
}

static int run(const struct recorder_options *options, struct top *top)
{
	static const int handled[] = { SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGPIPE, SIGWINCH };

	screen_open(&top->screen);

	struct error *error = start_recorder(top, options);

	for (size_t i = 0; i < ARRAY_LEN(handled); i++)
		signal(handled[i], on_signal);
	error = error ?: watch(top);
	screen_close(&top->screen);
	if (top->recorder.pid)
		stop_recorder(top);
	else if (!error)
		return explain_end(top);
	return error ? fail(error, EXIT_FAILURE) : EXIT_SUCCESS;
}

static void top_deinit(struct top *top)
{
	recorder_child_deinit(&top->recorder);
	memory_segment_deinit(&top->shown);
	close_fd(&top->output);
	buffer_deinit(&top->messages);
	vec_deinit(&top->domids);
}

static struct error *parse_arguments(int argc, char **argv, struct record_arguments *arguments)
{
	struct recorder_options *options = &arguments->options;
	struct sink_options *sink = &options->sink;

	TRY(record_arguments_read(arguments, argc, argv));
	if (arguments->wants_help)
		return NULL;
	if (sink->path || sink->rotation || sink->keep_bytes || sink->keep_ns || sink->hook)
		return error_new("top keeps no recording; use xprof record for that");
	sink->kind = SINK_MEMORY;
	sink->rotation = arguments->interval ?: 2 * NS_PER_S;
	arguments->interval = 0;
	if (!options->command && !options->pids.len && !options->tids.len &&
	    !arguments->guests.len) {
		if (!options->whole_host && xen_is_dom0())
			buffer_printf(&arguments->guests, "all");
		options->whole_host = true;
	}
	return record_arguments_finish(arguments);
}

int top_main(int argc, char **argv)
{
	CLEANUP(record_arguments_deinit) struct record_arguments arguments = { 0 };
	CLEANUP(top_deinit) struct top top = { .output = -1 };
	struct error *error = parse_arguments(argc, argv, &arguments);

	if (error)
		return fail(error, EXIT_USAGE);
	return arguments.wants_help ? fputs(help, stdout) < 0 : run(&arguments.options, &top);
}
