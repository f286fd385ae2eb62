/* xprof top: a recorder that rotates at each interval, and the report of its latest segment. */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <xprof/base/intern.h>
#include <xprof/base/parse.h>
#include <xprof/report/report.h>
#include <xprof/stream/segments.h>

#include "cmd.h"
#include "record/options.h"
#include "scratch.h"
#include "screen.h"

#define LOOK_INTERVAL_MS 100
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
	struct scratch scratch;
	struct screen screen;
	pid_t recorder;
	int said; /* the recorder's messages, while the screen is ours */
	struct buffer messages;
	struct segment_file shown; /* number 0: none yet */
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

static struct error *start_recorder(struct top *top, struct record_options *options)
{
	int ends[2] = { -1, -1 };

	fflush(stdout);
	if (top->screen.is_open && pipe2(ends, O_CLOEXEC) < 0)
		return error_system(errno, "cannot start the recorder");

	AUTO_CLOSE int theirs = ends[1];

	top->said = ends[0];
	top->recorder = fork();
	if (top->recorder)
		return top->recorder < 0 ? error_system(errno, "cannot start the recorder") : NULL;

	/* The screen and the keys are ours, so the command gets neither. */
	prctl(PR_SET_PDEATHSIG, SIGTERM);
	if (theirs >= 0) {
		dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
		dup2(theirs, STDOUT_FILENO);
		dup2(theirs, STDERR_FILENO);
	}
	_exit(record_run(options));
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
	AUTO_BUFFER struct buffer path = { 0 };
	CLEANUP(profile_destroyp) struct profile *profile = NULL;
	struct report_request request = { 0 };
	CLEANUP(filter_deinit) struct filter filter = { 0 };
	char domid[16];

	buffer_printf(&path, "%s/%s", top->scratch.path, top->shown.name);

	const char *input = buffer_string(&path);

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
		return top->shown.number ? write_view(top, stdout) ?: (putchar('\n'), NULL) : NULL;

	FILE *view = open_memstream(&text, &size);

	TRY_ALLOC(view);
	struct error *error = top->shown.number ? write_view(top, view) : NULL;

	fclose(view);
	TRY(error);
	buffer_printf(&footer, " d domain  a all  p %s  q quit  %s%s",
		      top->paused ? "go on" : "pause", top->paused ? "PAUSED  " : "",
		      last_message(top));
	screen_draw(size ? text : "Sampling...", buffer_string(&footer));
	return NULL;
}

/* Only the segment on show is kept, paused or not. */
static struct error *take_segments(struct top *top)
{
	CLEANUP(segment_file_vec_deinit) segment_file_vec segments = { 0 };

	TRY(segments_list(top->scratch.fd, &segments));
	vec_each(segment, &segments) {
		if (!segment->finished || segment->number <= top->shown.number)
			continue;
		unlinkat(top->scratch.fd, top->paused ? segment->name : top->shown.name, 0);
		if (top->paused)
			continue;
		top->shown = *segment;
		TRY(show(top));
	}
	return NULL;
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
	ssize_t count = read(top->said, text, sizeof(text));

	if (count <= 0)
		return close_fd(&top->said);
	if (top->messages.len > 16 * sizeof(text))
		top->messages.len = 0;
	buffer_append(&top->messages, text, (size_t)count);
}

static struct error *watch(struct top *top, int *status)
{
	TRY(show(top));
	while (!asked_to_quit && top->recorder) {
		struct pollfd watched[] = { { top->screen.reads_keys ? STDIN_FILENO : -1, POLLIN,
					      0 },
					    { top->said, POLLIN, 0 } };

		poll(watched, ARRAY_LEN(watched), LOOK_INTERVAL_MS);
		if (watched[0].revents)
			take_key(top);
		if (watched[1].revents)
			take_messages(top);
		if (top->screen.is_open && (watched[0].revents || resized)) {
			resized = 0;
			TRY(show(top));
		}
		if (waitpid(top->recorder, status, WNOHANG) > 0)
			top->recorder = 0;
		TRY(take_segments(top));
	}
	return NULL;
}

static int run(struct record_options *options, struct top *top)
{
	static const int handled[] = { SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGPIPE, SIGWINCH };
	int status = 0;

	screen_open(&top->screen);

	struct error *error = start_recorder(top, options);

	for (size_t i = 0; i < ARRAY_LEN(handled); i++)
		signal(handled[i], on_signal);
	error = error ?: watch(top, &status);
	screen_close(&top->screen);
	if (top->recorder > 0) {
		kill(top->recorder, SIGTERM);
		close_fd(&top->said);
		waitpid(top->recorder, NULL, 0);
	}
	for (struct pollfd said = { top->said, POLLIN, 0 };
	     top->said >= 0 && poll(&said, 1, 0) > 0;)
		take_messages(top);
	if (status)
		fputs(buffer_string(&top->messages), stderr);
	if (error)
		return fail(error, EXIT_FAILURE);
	return status && !asked_to_quit ? EXIT_FAILURE : EXIT_SUCCESS;
}

static void top_deinit(struct top *top)
{
	scratch_deinit(&top->scratch);
	close_fd(&top->said);
	buffer_deinit(&top->messages);
	vec_deinit(&top->domids);
}

static struct error *parse_arguments(int argc, char **argv, struct record_options *options)
{
	struct perf_options *perf = &options->perf;

	TRY(record_options_read(argc, argv, options));
	if (options->wants_help)
		return NULL;
	if (options->output || options->rotation || options->keep_bytes || options->keep_ns ||
	    options->hook)
		return error_new("top keeps no recording; use xprof record for that");
	options->rotation = options->interval ?: 2 * NS_PER_S;
	options->interval = 0;
	options->is_quiet = true;
	if (!options->command && !perf->pids.len && !perf->tids.len &&
	    !options->passive_domains.len) {
		if (!perf->system_wide && xen_is_dom0())
			buffer_printf(&options->passive_domains, "all");
		perf->system_wide = true;
	}
	return record_options_settle(options);
}

int top_main(int argc, char **argv)
{
	CLEANUP(record_options_deinit) struct record_options options;
	CLEANUP(top_deinit) struct top top = { .said = -1 };
	struct error *error = parse_arguments(argc, argv, &options);

	if (error)
		return fail(error, EXIT_USAGE);
	if (options.wants_help)
		return fputs(help, stdout) < 0;
	error = scratch_init(&top.scratch);
	if (error)
		return fail(error, EXIT_FAILURE);
	options.output = top.scratch.path;
	return run(&options, &top);
}
