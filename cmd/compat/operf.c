/* operf: records into a session, and keeps the one before as session:previous. */
#include <fcntl.h>
#include <signal.h>

#include <xprof/report/oprofile.h>
#include <xprof/stream/output.h>

#include "cmd.h"
#include "compat.h"
#include "record/record.h"
#include "session.h"

#define PREVIOUS_SESSION "previous"
#define OLDEST_SESSION ".before-previous"

static const char help[] =
	"Usage: operf [options] [--system-wide | --pid PID | command [args]]\n"
	"\n"
	"Record into a session that opreport, opannotate and oparchive read.\n"
	"\n"
	"  -p, --pid PID            a running process, until it ends or Ctrl-C\n"
	"  -s, --system-wide        the whole host, until Ctrl-C\n"
	"  -e, --events LIST        NAME:count[:unitmask[:kernel[:user]]], or perf's names\n"
	"  -g, --callgraph          take stacks\n"
	"  -k, --vmlinux FILE       name the kernel from this file instead of kallsyms\n"
	"  -t, --separate-thread    give each thread a column in reports\n"
	"  -c, --separate-cpu       give each CPU one\n"
	"  -d, --session-dir DIR    default ./" LOCAL_SESSION_DIR "\n"
	"  -a, --append             add to the session; otherwise it becomes session:previous\n"
	"  -l, --lazy-conversion    has no effect\n"
	"  -V, --verbose LIST       show the xprof record that this stands for\n"
	"  -v, --version            show the version\n"
	"  -h, --help               show this\n"
	"\n"
	"The exit status is that of xprof record. See xprof-oprofile(1).\n";

static const struct option long_options[] = {
	{ "pid", required_argument, NULL, 'p' },
	{ "system-wide", no_argument, NULL, 's' },
	{ "events", required_argument, NULL, 'e' },
	{ "callgraph", no_argument, NULL, 'g' },
	{ "vmlinux", required_argument, NULL, 'k' },
	{ "separate-thread", no_argument, NULL, 't' },
	{ "separate-cpu", no_argument, NULL, 'c' },
	{ "session-dir", required_argument, NULL, 'd' },
	{ "append", no_argument, NULL, 'a' },
	{ "lazy-conversion", no_argument, NULL, 'l' },
	{ "verbose", required_argument, NULL, 'V' },
	{ "version", no_argument, NULL, 'v' },
	{ "help", no_argument, NULL, 'h' },
	{ "usage", no_argument, NULL, 'h' },
	{ 0 },
};

struct operf {
	struct record_arguments arguments;
	const char *session_dir;
	bool appends, is_verbose, has_target;
	int shows; /* 'h' or 'v' */

	struct session_dir dir;
	struct buffer output;
	int current, previous, oldest;
};

static void operf_deinit(struct operf *operf)
{
	record_arguments_deinit(&operf->arguments);
	session_dir_deinit(&operf->dir);
	buffer_deinit(&operf->output);
	close_fd(&operf->current);
	close_fd(&operf->previous);
	close_fd(&operf->oldest);
}

static struct error *take(struct operf *operf, int option, char **argv)
{
	operf->has_target |= option == 'p' || option == 's';
	switch (option) {
	case 'p':
		return record_arguments_set(&operf->arguments, RECORD_PID, optarg);
	case 's':
		return record_arguments_set(&operf->arguments, RECORD_ALL_CPUS, NULL);
	case 'e':
		return record_arguments_set(&operf->arguments, RECORD_EVENT, optarg);
	case 'g':
		return record_arguments_set(&operf->arguments, RECORD_STACKS, NULL);
	case 'k':
		return record_arguments_set(&operf->arguments, RECORD_VMLINUX, optarg);
	case 't':
		operf->arguments.options.oprofile.separate |= SEPARATE_THREAD | SEPARATE_PROCESS;
		return NULL;
	case 'c':
		operf->arguments.options.oprofile.separate |= SEPARATE_CPU;
		return NULL;
	case 'd':
		operf->session_dir = optarg;
		return *optarg ? NULL : error_new("--session-dir needs a folder's name");
	case 'a':
		operf->appends = true;
		return NULL;
	case 'l':
		say("--lazy-conversion has no effect: there is nothing to convert");
		return NULL;
	case 'V':
		operf->is_verbose = true;
		return NULL;
	case 'v':
	case 'h':
	case OPTION_HELP:
		operf->shows = option;
		return NULL;
	default:
		return bad_option(option, argv);
	}
}

static struct error *parse_arguments(struct operf *operf, int argc, char **argv)
{
	for (int option;
	     (option = compat_getopt(argc, argv, "+:p:se:gk:tcd:alV:vh", long_options)) != -1;)
		TRY(take(operf, option, argv));
	if (operf->shows)
		return NULL;
	if (!operf->has_target && optind == argc)
		return error_new("nothing to profile; give a command, --pid or --system-wide");
	if (optind < argc)
		record_arguments_set_command(&operf->arguments, argv + optind);
	return compat_finish_arguments(&operf->arguments);
}

/* Makes what was set aside the session previous.N. */
static struct error *keep_oldest(struct operf *operf)
{
	const int samples = operf->dir.samples;
	AUTO_CLOSE int folder = -1;
	unsigned int number = 1;
	char name[32];

	do
		snprintf(name, sizeof(name), PREVIOUS_SESSION ".%u", number++);
	while (faccessat(samples, name, F_OK, AT_SYMLINK_NOFOLLOW) == 0);
	TRY(session_open(&operf->dir, name, &folder));
	TRY(session_move(operf->oldest, folder, UINT64_MAX));
	say("an earlier session is kept as session:%s, so that a failed run does not cost it",
	    name);
	return NULL;
}

/* What was previous is only set aside, until it is known that the new run has succeeded. */
static struct error *shift_sessions(struct operf *operf)
{
	TRY(session_open(&operf->dir, PREVIOUS_SESSION, &operf->previous));
	TRY(session_open(&operf->dir, OLDEST_SESSION, &operf->oldest));
	if (session_newest(operf->oldest))
		TRY(keep_oldest(operf));
	TRY(session_move(operf->previous, operf->oldest, UINT64_MAX));
	return session_move(operf->current, operf->previous, UINT64_MAX);
}

/* The path of a session's largest recording, which stands for it. */
static const char *largest_in(int folder, struct buffer *path)
{
	CLEANUP(segment_file_vec_deinit) segment_file_vec segments = { 0 };
	const struct segment_file *largest = NULL;

	error_destroy(segments_list(folder, &segments));
	vec_each(segment, &segments)
		largest = largest && largest->size > segment->size ? largest : segment;
	if (largest)
		buffer_printf(path, "/proc/self/fd/%d/%s", folder, largest->name);
	return buffer_string(path);
}

static struct error *finish_sessions(struct operf *operf, bool run_failed)
{
	AUTO_BUFFER struct buffer oldest = { 0 };
	AUTO_BUFFER struct buffer previous = { 0 };

	if (!session_newest(operf->current)) {
		TRY(session_move(operf->previous, operf->current, UINT64_MAX));
		TRY(session_move(operf->oldest, operf->previous, UINT64_MAX));
	} else if (session_newest(operf->oldest) &&
		   recording_must_stay(largest_in(operf->oldest, &oldest),
				       largest_in(operf->previous, &previous),
				       buffer_string(&operf->output), run_failed)) {
		TRY(keep_oldest(operf));
	} else {
		TRY(session_move(operf->oldest, -1, UINT64_MAX));
	}
	unlinkat(operf->dir.samples, OLDEST_SESSION, AT_REMOVEDIR);
	return NULL;
}

/* One file under a segment's name, and no rotation, under which a hang-up would not stop it. */
static struct error *open_session(struct operf *operf)
{
	CLEANUP(segment_file_vec_deinit) segment_file_vec segments = { 0 };
	struct segment_file next = { .number = 1, .start = clock_ns(CLOCK_REALTIME) };

	TRY(session_dir_init(&operf->dir, operf->session_dir));
	TRY(session_open(&operf->dir, CURRENT_SESSION, &operf->current));
	TRY(session_lock(&operf->dir, operf->current));
	if (!operf->appends && session_newest(operf->current))
		TRY(shift_sessions(operf));
	TRY(segments_list(operf->current, &segments));
	vec_each(segment, &segments)
		next.number = segment->number + 1;
	segment_file_name(&next);
	buffer_printf(&operf->output, "%s/%s", operf->dir.current, next.name);
	operf->arguments.options.sink.path = buffer_string(&operf->output);
	TRY_ALLOC(!operf->output.failed);
	return NULL;
}

int operf_main(int argc, char **argv)
{
	CLEANUP(operf_deinit)
	struct operf operf = {
		.arguments.options.oprofile = { .separate = SEPARATE_LIB | SEPARATE_KERNEL,
						.depth = STACK_DEPTH_MAX },
		.session_dir = LOCAL_SESSION_DIR,
		.dir = SESSION_DIR_NONE,
		.current = -1,
		.previous = -1,
		.oldest = -1,
	};
	/* An ordinary user's extra reach goes before any file is touched. */
	struct error *error = privileges_limit_granted(PRIVILEGES_TO_SAMPLE | PRIVILEGES_TO_READ);

	error = error ?: parse_arguments(&operf, argc, argv);
	if (error)
		return fail(error, EXIT_RECORD_FAILURE);
	if (operf.shows)
		return operf.shows == 'v' ? compat_print_version(argv[0]) : fputs(help, stdout) < 0;
	if (operf.is_verbose)
		say("%s", operf.arguments.options.command_line);
	error = open_session(&operf);
	if (error)
		return fail(error, EXIT_RECORD_FAILURE);

	const int status = record_in_foreground(&operf.arguments.options);

	error = operf.oldest < 0
			? NULL
			: finish_sessions(&operf, status && status != STATUS_SIGNALLED + SIGINT);
	return error ? fail(error, status ?: EXIT_RECORD_FAILURE) : status;
}
