/* The help, options and checks of xprof record. */
#include "arguments.h"

#include <ctype.h>
#include <fnmatch.h>
#include <stdio.h>
#include <string.h>

#include <xprof/base/io.h>
#include <xprof/base/parse.h>
#include <xprof/stream/command_line.h>
#include <xprof/stream/hook_command.h>
#include <xprof/stream/output.h>

#include "cmd.h"
#include "guest_list.h"
#include "settings_text.h"

#define MAX_GUEST_FREQUENCY 10000
#define SAMPLE_RATE_PATH "/proc/sys/kernel/perf_event_max_sample_rate"
#define FASTEST_CLOCK 100000
#define MIN_STACK_BYTES 256
#define DEFAULT_ROTATION (600 * NS_PER_S)
#define MIN_ROTATION (100 * NS_PER_MS)
#define MIN_KEEP_BYTES (8U << 10)
#define MIN_BARE_KEEP_BYTES (16U << 20)
#define MIN_BARE_KEEP_TIME (3600 * NS_PER_S)

const char record_help[] =
	"Usage: xprof record [options] [-- command [args]]\n"
	"\n"
	"Samples a command, running tasks or the whole host; in a Xen dom0, also the\n"
	"hypervisor and its guests, with nothing installed in them.\n"
	"\n"
	"What to sample (the command, if none of these is given):\n"
	"  -a, --all-cpus            the whole host\n"
	"  -C, --cpu CPUS            only these CPUs, such as 0,2-3; on Xen, dom0's vCPUs\n"
	"  -p, --pid PIDS            running processes, with the threads and children they "
	"start\n"
	"  -t, --tid TIDS            running threads\n"
	"      --duration TIME       stop after 10s, 250ms, 1.5h...\n"
	"\n"
	"How:\n"
	"  -o, --output FILE         default xprof.data; an existing one becomes FILE.old\n"
	"  -q, --quiet               say nothing but warnings and errors\n"
	"  -e, --event EVENTS        default cycles; cpu-clock without a PMU or beside Xen\n"
	"  -F, --freq HZ             samples a second, default 999; beside guests, theirs\n"
	"  -c, --count N             one sample every N events instead\n"
	"  -g                        take whole stacks, with or without frame pointers\n"
	"      --call-graph=HOW      auto (as -g), dwarf (the same), or fp: frame pointers "
	"only\n"
	"      --stack-size SIZE     how much of a stack to unwind, default and at most 64K\n"
	"      --off-cpu             also where tasks wait, and for what; implies -g\n"
	"      --image-path DIRS     more folders with binaries and debug files\n"
	"      --vmlinux=FILE        name the kernel from this file instead of kallsyms\n"
	"\n"
	"Long runs (-o is then a folder of segments, and SIGHUP starts a new one):\n"
	"      --rotate TIME         how long a segment lasts; default 10m\n"
	"      --keep-size SIZE      delete the oldest segments beyond 500M, 2GiB...\n"
	"      --keep-time TIME      delete the segments older than 12h, 7d...\n"
	"      --on-rotate COMMAND   run this with each finished segment as its argument\n"
	"\n"
	"Xen:\n"
	"      --passive-domains=LIST  guests by id or name, all, or all,-NAME; implies -a\n"
	"      --passive-images=LIST   their kernels' ELF files, in order or as DOMAIN:FILE\n"
	"      --xen=FILE              name Xen from this xen-syms; asks for xenoprof\n"
	"      --xen-source=LIST       vcpu, xenoprof, both, or auto (default): vcpu,\n"
	"                              unless -e or --xen needs xenoprof\n"
	"      --xen-trace             add Xen's time by VM exit, and counts of hypercalls\n"
	"      --guest-root=DOMAIN:DIR a guest's files, for what its memory lacks\n"
	"      --guest-freq HZ         default: up to 199, pausing a guest under 2% of its "
	"time\n"
	"      --guest-memory=on|off   off reads registers only, and no page of a guest\n"
	"\n"
	"Events (xprof list shows this machine's; add :u or :k for user or kernel code):\n"
	"  cycles  cache-misses  page-faults  r01c2  cpu/event=0x3c/  sched:sched_switch\n"
	"  the CPU's own, such as INST_RETIRED:ANY_P\n"
	"  OProfile's NAME:count[:unitmask[:kernel[:user]]], or default\n"
	"\n"
	"Examples:\n"
	"  xprof record -g -- make\n"
	"  xprof record --passive-domains=web -- sleep 10\n"
	"\n"
	"The exit status is the command's; 125 if xprof fails. See xprof-record(1).\n";

static const struct option long_options[] = {
	{ "help", no_argument, NULL, RECORD_HELP },
	{ "quiet", no_argument, NULL, RECORD_QUIET },
	{ "clockid", required_argument, NULL, RECORD_CLOCK },
	{ "output", required_argument, NULL, RECORD_OUTPUT },
	{ "event", required_argument, NULL, RECORD_EVENT },
	{ "freq", required_argument, NULL, RECORD_FREQ },
	{ "count", required_argument, NULL, RECORD_COUNT },
	{ "all-cpus", no_argument, NULL, RECORD_ALL_CPUS },
	{ "cpu", required_argument, NULL, RECORD_CPU },
	{ "pid", required_argument, NULL, RECORD_PID },
	{ "tid", required_argument, NULL, RECORD_TID },
	{ "call-graph", required_argument, NULL, RECORD_CALL_GRAPH },
	{ "stack-size", required_argument, NULL, RECORD_STACK_SIZE },
	{ "off-cpu", no_argument, NULL, RECORD_OFF_CPU },
	{ "image-path", required_argument, NULL, RECORD_IMAGE_PATH },
	{ "guest-root", required_argument, NULL, RECORD_GUEST_ROOT },
	{ "xen-trace", no_argument, NULL, RECORD_XEN_TRACE },
	{ "interval", required_argument, NULL, RECORD_INTERVAL },
	{ "rotate", required_argument, NULL, RECORD_ROTATE },
	{ "keep-size", required_argument, NULL, RECORD_KEEP_SIZE },
	{ "keep-time", required_argument, NULL, RECORD_KEEP_TIME },
	{ "on-rotate", required_argument, NULL, RECORD_ON_ROTATE },
	{ "duration", required_argument, NULL, RECORD_DURATION },
	{ "passive-domains", required_argument, NULL, RECORD_PASSIVE_DOMAINS },
	{ "passive-images", required_argument, NULL, RECORD_PASSIVE_IMAGES },
	{ "xen", required_argument, NULL, RECORD_XEN },
	{ "vmlinux", required_argument, NULL, RECORD_VMLINUX },
	{ "xen-source", required_argument, NULL, RECORD_XEN_SOURCE },
	{ "guest-freq", required_argument, NULL, RECORD_GUEST_FREQ },
	{ "guest-memory", required_argument, NULL, RECORD_GUEST_MEMORY },
	{ 0 },
};

static struct error *parse_xen_sources(const char *text, unsigned int *sources)
{
	CLEANUP(string_vec_deinit) string_vec names = { 0 };

	TRY(parse_list(text, &names));
	*sources = 0;
	vec_each(name, &names) {
		if (strcmp(*name, "xenoprof") == 0)
			*sources |= XEN_SOURCE_XENOPROF;
		else if (strcmp(*name, "vcpu") == 0)
			*sources |= XEN_SOURCE_VCPU;
		else if (strcmp(*name, "auto") != 0 || names.len > 1)
			return error_new("'%s' is not auto, xenoprof, vcpu or xenoprof,vcpu", text);
	}
	return NULL;
}

static struct error *parse_stack_size(const char *text, uint32_t *stack_bytes)
{
	uint64_t size;

	TRY(parse_size(text, &size));
	if (size < MIN_STACK_BYTES || size > 64 << 10)
		return error_new("'%s' is not from 256 bytes to 64K, the kernel's limit", text);
	*stack_bytes = (uint32_t)MIN(size, MAX_STACK_BYTES) & ~7U;
	return NULL;
}

/* As with perf, a size may follow: dwarf,16384. */
static struct error *parse_call_graph(const char *text, struct record_arguments *arguments)
{
	arguments->options.stacks = true;
	arguments->frame_pointers_only = strcmp(text, "fp") == 0;
	if (strncmp(text, "dwarf,", strlen("dwarf,")) == 0)
		return parse_stack_size(text + strlen("dwarf,"), &arguments->options.stack_bytes);
	if (!arguments->frame_pointers_only && strcmp(text, "auto") != 0 &&
	    strcmp(text, "dwarf") != 0)
		return error_new("'%s' is not auto, fp or dwarf", text);
	return NULL;
}

static struct error *parse_frequency(const char *text, uint64_t *frequency)
{
	if (strcmp(text, "max") != 0)
		return parse_number(text, 1, NS_PER_S, frequency);

	const int64_t limit = read_number(SAMPLE_RATE_PATH, FASTEST_CLOCK);

	*frequency = (uint64_t)MIN(MAX(limit, 1), FASTEST_CLOCK);
	return NULL;
}

/* perf needs the option for JIT code. */
static struct error *check_clock(const char *text)
{
	if (fnmatch("@(1|mono|monotonic|CLOCK_MONOTONIC)", text, FNM_EXTMATCH | FNM_CASEFOLD) == 0)
		return NULL;
	return error_new("xprof always samples by the monotonic clock; leave this out");
}

static struct error *parse_switch(const char *text, bool *is_off)
{
	*is_off = strcmp(text, "off") == 0;
	return *is_off || strcmp(text, "on") == 0 ? NULL : error_new("'%s' is not on or off", text);
}

static struct error *parse_time_limit(const char *text, uint64_t *duration)
{
	TRY(parse_duration(text, duration));
	return *duration ? NULL : error_new("'%s' is no time at all", text);
}

static struct error *parse_rotation(const char *text, uint64_t *rotation)
{
	TRY(parse_duration(text, rotation));
	return *rotation >= MIN_ROTATION ? NULL : error_new("'%s' is under 100ms", text);
}

/* The last character that is not a blank. */
static char last_of(const char *text)
{
	size_t length = strlen(text);

	while (length && isspace((unsigned char)text[length - 1]))
		length--;
	return length ? text[length - 1] : '\0';
}

/* 1.500 is one and a half to some, and fifteen hundred to others. */
static struct error *check_decimals(const char *text)
{
	const char *point = strchr(text, '.');

	if (!point || strspn(point + 1, "0123456789") != 3 || strtod(text, NULL) < 1)
		return NULL;
	return error_new("'%s' can be read in two ways; write it without the point", text);
}

/* To systemd and others M is a month. */
static struct error *parse_long_time(const char *text, uint64_t *ns)
{
	for (const char *at = text; (at = strchr(at, 'M')); at++)
		if (!isalpha((unsigned char)at[1]))
			return error_new(
				"'%s' may be months or minutes; write it like 180d or 6min", text);
	TRY(check_decimals(text));
	return parse_time_limit(text, ns);
}

static struct error *parse_segment_time(const char *text, uint64_t *ns)
{
	TRY(parse_long_time(text, ns));
	return parse_rotation(text, ns);
}

/* A slip such as 30 for 30d, or 500 for 500M, would delete nearly everything. */
static struct error *parse_keep_time(const char *text, uint64_t *ns)
{
	TRY(parse_long_time(text, ns));
	if (isalpha((unsigned char)last_of(text)) || *ns >= MIN_BARE_KEEP_TIME)
		return NULL;
	return error_new("'%s' has no unit; write it like 12h or 30d", text);
}

static struct error *parse_keep_size(const char *text, uint64_t *bytes)
{
	TRY(check_decimals(text));
	TRY(parse_size(text, bytes));
	if (*bytes < MIN_KEEP_BYTES)
		return error_new("'%s' is under 8K; write it like 500M", text);
	if (isalpha((unsigned char)last_of(text)) || *bytes >= MIN_BARE_KEEP_BYTES)
		return NULL;
	return error_new("'%s' has no unit; write it like 500M", text);
}

/* Such a limit leaves next to no history, and 12m is likelier to have meant a year. */
static struct error *check_keep_time(const struct sink_options *sink, bool ends_in_m)
{
	if (sink->keep_ns && sink->keep_ns < sink->rotation)
		return error_new(
			"--keep-time is shorter than one segment; write it like 12h or 30d, "
			"or give a shorter --rotate");
	if (ends_in_m && sink->keep_ns / 3 < sink->rotation)
		return error_new("--keep-time: m may be months or minutes; write it like 365d or "
				 "12min");
	return NULL;
}

/* The path is appended to the last line. A bare # leaves it out on purpose. */
static struct error *check_hook_comment(const char *text)
{
	AUTO_FREE char *command = strdup(text);

	TRY_ALLOC(command);
	for (size_t end = strlen(command); end && isspace((unsigned char)command[end - 1]);)
		command[--end] = '\0';

	char *last_line = strrchr(command, '\n') ?: command;
	const char *end = last_line + strlen(last_line);
	const char *code = value_without_comment(last_line);

	if (code + strlen(code) == end || last_of(text) == '#' || strchr(command, '$'))
		return NULL;
	return error_new("the comment would swallow the segment's path; remove it");
}

struct error *record_check_hook(const char *text)
{
	const char last = last_of(text);

	if (!last)
		return error_new("the command is empty");
	if (last == ';' && hook_command_takes_path(text))
		return NULL;
	if (strchr(";&|", last) && !strchr(text, '#') && !strchr(text, '\\'))
		return error_new("the segment's path would be run as a command; remove the last %c",
				 last);
	return check_hook_comment(text);
}

static struct error *parse_tasks(const char *text, u32_vec *tasks)
{
	TRY(parse_number_list(text, INT32_MAX, tasks));
	return tasks->data[0] ? NULL : error_new("0 is no task; -a samples the whole host");
}

static struct error *parse_path(const char *text, const char **path)
{
	*path = text;
	return *text ? NULL : error_new("the file name is empty");
}

static struct error *parse_value(struct record_arguments *arguments, enum record_option option,
				 const char *text)
{
	struct recorder_options *options = &arguments->options;
	struct sink_options *sink = &options->sink;
	struct xen_options *xen = &options->xen;

	switch (option) {
	case RECORD_HELP:
		arguments->wants_help = true;
		return NULL;
	case RECORD_QUIET:
		arguments->is_quiet = true;
		return NULL;
	case RECORD_CLOCK:
		return check_clock(text);
	case RECORD_ALL_CPUS:
		options->whole_host = true;
		return NULL;
	case RECORD_STACKS:
		options->stacks = true;
		return NULL;
	case RECORD_OFF_CPU:
		options->off_cpu = options->stacks = true;
		return NULL;
	case RECORD_OUTPUT:
		return parse_path(text, &sink->path);
	case RECORD_EVENT:
		return events_parse(text, &options->events);
	case RECORD_FREQ:
		return parse_frequency(text, &options->rate.frequency);
	case RECORD_COUNT:
		return parse_number(text, 1, INT64_MAX, &options->rate.count);
	case RECORD_CPU:
		return parse_number_list(text, INT32_MAX, &options->cpus);
	case RECORD_PID:
		return parse_tasks(text, &options->pids);
	case RECORD_TID:
		return parse_tasks(text, &options->tids);
	case RECORD_CALL_GRAPH:
		return parse_call_graph(text, arguments);
	case RECORD_STACK_SIZE:
		return parse_stack_size(text, &options->stack_bytes);
	case RECORD_IMAGE_PATH:
		return image_options_add_folders(&options->images, text);
	case RECORD_GUEST_ROOT:
		return image_options_add_root(&options->images, text);
	case RECORD_XEN_TRACE:
		xen->trace = true;
		return NULL;
	case RECORD_INTERVAL:
		return parse_rotation(text, &arguments->interval);
	case RECORD_ROTATE:
		return parse_segment_time(text, &sink->rotation);
	case RECORD_KEEP_SIZE:
		return parse_keep_size(text, &sink->keep_bytes);
	case RECORD_KEEP_TIME:
		arguments->keep_time_ends_in_m = last_of(text) == 'm';
		return parse_keep_time(text, &sink->keep_ns);
	case RECORD_ON_ROTATE:
		sink->hook = text;
		return record_check_hook(text);
	case RECORD_DURATION:
		return parse_time_limit(text, &options->duration);
	case RECORD_PASSIVE_DOMAINS:
		return guest_list_add(text, GUESTS_IN_OPTION, &arguments->guests);
	case RECORD_PASSIVE_IMAGES:
		return image_options_add_guests(&options->images, text);
	case RECORD_XEN:
		return parse_path(text, &options->images.xen);
	case RECORD_VMLINUX:
		return parse_path(text, &options->images.vmlinux);
	case RECORD_XEN_SOURCE:
		return parse_xen_sources(text, &xen->sources);
	case RECORD_GUEST_FREQ:
		return parse_number(text, 1, MAX_GUEST_FREQUENCY, &xen->guest_frequency);
	default:
		return parse_switch(text, &arguments->guest_memory_off);
	}
}

static const char *long_name(enum record_option option)
{
	const struct option *found = long_options;

	while (found->name && found->val != (int)option)
		found++;
	return found->name;
}

static struct error *parse_option(struct record_arguments *arguments, enum record_option option,
				  const char *text)
{
	struct error *error = parse_value(arguments, option, text);

	if (error && option < RECORD_CALL_GRAPH)
		return error_wrap(error, "-%c", option);
	return error ? error_wrap(error, "--%s", long_name(option)) : NULL;
}

static void append_word(struct buffer *line, const char *word)
{
	buffer_printf(line, "%s", line->len ? "" : "xprof record");
	command_line_append(line, word);
}

struct error *record_arguments_read(struct record_arguments *arguments, int argc, char **argv)
{
	buffer_printf(&arguments->command_line, "xprof");
	for (int i = 0; i < argc; i++)
		append_word(&arguments->command_line, argv[i]);

	for (int option;
	     !arguments->wants_help &&
	     (option = getopt_long(argc, argv, "+:hagqk:o:e:F:c:C:p:t:", long_options, NULL)) >= 0;)
		TRY(option == '?' || option == ':'
			    ? bad_option(option, argv)
			    : parse_option(arguments, (enum record_option)option, optarg));
	if (optind < argc)
		arguments->options.command = argv + optind;
	return NULL;
}

struct error *record_arguments_set(struct record_arguments *arguments, enum record_option option,
				   const char *value)
{
	AUTO_BUFFER struct buffer word = { 0 };

	if (value)
		buffer_printf(&word, "--%s=%s", long_name(option), value);
	else
		buffer_printf(&word, "-%c", option);
	append_word(&arguments->command_line, buffer_string(&word));
	TRY_ALLOC(!word.failed);
	return parse_option(arguments, option, value ?: "");
}

void record_arguments_set_command(struct record_arguments *arguments, char *const *command)
{
	arguments->options.command = command;
	append_word(&arguments->command_line, "--");
	for (; *command; command++)
		append_word(&arguments->command_line, *command);
}

static struct error *finish_sink(struct sink_options *sink, bool keep_time_ends_in_m)
{
	sink->path = sink->path ?: "xprof.data";
	if (!sink->rotation && (sink->keep_bytes || sink->keep_ns || sink->hook))
		sink->rotation = DEFAULT_ROTATION;
	if (sink->kind == SINK_FILE && sink->rotation)
		sink->kind = SINK_FOLDER;
	if (sink->kind == SINK_FOLDER && strcmp(sink->path, STANDARD_OUTPUT) == 0)
		return error_new("segments cannot go to standard output; give -o a folder");
	return check_keep_time(sink, keep_time_ends_in_m);
}

static struct error *check_without_guests(const struct recorder_options *options)
{
	const struct xen_options *xen = &options->xen;

	if (xen->trace || options->images.guest_roots.len || options->images.guests.len)
		return error_new("%s has no guests to go with; add --passive-domains",
				 xen->trace			   ? "--xen-trace"
				 : options->images.guest_roots.len ? "--guest-root"
								   : "--passive-images");
	if (xen->guest_frequency || xen->sources & XEN_SOURCE_VCPU)
		return error_new("%s has no guests to sample; add --passive-domains",
				 xen->guest_frequency ? "--guest-freq" : "--xen-source=vcpu");
	return NULL;
}

static struct error *finish_target(struct recorder_options *options)
{
	const bool has_tasks = options->pids.len || options->tids.len;
	const bool uses_xen = options->guests || options->xen.sources;

	if (!options->guests)
		TRY(check_without_guests(options));
	if (has_tasks && (options->whole_host || uses_xen))
		return error_new(
			"-p and -t pick tasks, but %s samples the whole host; give one or the "
			"other, and filter with xprof report --pid",
			options->whole_host ? "-a" : "a Xen source");
	options->whole_host |= uses_xen || (options->cpus.len && !has_tasks);
	if (!options->whole_host && !has_tasks && !options->command)
		return error_new("nothing to record; give a command after --, or -a, -p or "
				 "--passive-domains");
	return NULL;
}

struct error *record_arguments_finish(struct record_arguments *arguments)
{
	struct recorder_options *options = &arguments->options;
	const bool unwinds = options->stacks && !arguments->frame_pointers_only;

	if (arguments->interval)
		return error_new("--interval is for xprof top; for segments, give --rotate");
	if (options->rate.frequency && options->rate.count)
		return error_new("-F and -c both set the rate; give one of them");
	TRY(finish_sink(&options->sink, arguments->keep_time_ends_in_m));
	if (options->stack_bytes && !unwinds)
		return error_new("--stack-size is for unwinding by DWARF; add -g");
	if (unwinds && !options->stack_bytes)
		options->stack_bytes = MAX_STACK_BYTES;
	options->xen.guest_memory = !arguments->guest_memory_off;
	options->xen.rotates = options->sink.rotation;
	options->guests = arguments->guests.len ? buffer_string(&arguments->guests) : NULL;
	options->command_line = buffer_string(&arguments->command_line);
	options->callbacks.tell_user = tell_user;
	TRY_ALLOC(!arguments->guests.failed && !arguments->command_line.failed);
	return finish_target(options);
}

void record_arguments_deinit(struct record_arguments *arguments)
{
	recorder_options_deinit(&arguments->options);
	buffer_deinit(&arguments->guests);
	buffer_deinit(&arguments->command_line);
}
