#include "options.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include <xprof/base/parse.h>

#include "cmd.h"
#include "guest_list.h"

#define MAX_GUEST_FREQUENCY 10000
#define MIN_STACK_BYTES 256
#define DEFAULT_ROTATION (600 * NS_PER_S)
#define MIN_ROTATION (100 * NS_PER_MS)
#define MIN_KEEP_BYTES (8U << 10)
#define MIN_BARE_KEEP_BYTES (16U << 20)
#define MIN_BARE_KEEP_TIME (3600 * NS_PER_S)
#define MAX_STACK_BYTES 65528 /* a record's size is 16 bits; the kernel trims the copy to fit */

void record_print_help(void)
{
	fputs("Usage: xprof record [options] [-- command [args]]\n"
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
	      "  -e, --event EVENTS        default cycles; cpu-clock without a PMU or beside Xen\n"
	      "  -F, --freq HZ             samples a second, default 999\n"
	      "  -c, --count N             one sample every N events instead\n"
	      "  -g                        take whole stacks, with or without frame pointers\n"
	      "      --call-graph=HOW      auto (as -g), dwarf (the same), or fp: frame pointers "
	      "only\n"
	      "      --stack-size SIZE     how much of a stack to unwind, default and at most 64K\n"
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
	      "      --guest-root=DOMAIN:DIR a guest's files, to name its programs' functions\n"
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
	      "The exit status is the command's; 125 if xprof fails. See xprof-record(1).\n",
	      stdout);
}

enum {
	OPTION_CALL_GRAPH = 256,
	OPTION_STACK_SIZE,
	OPTION_IMAGE_PATH,
	OPTION_GUEST_ROOT,
	OPTION_XEN_TRACE,
	OPTION_INTERVAL,
	OPTION_ROTATE,
	OPTION_KEEP_SIZE,
	OPTION_KEEP_TIME,
	OPTION_ON_ROTATE,
	OPTION_DURATION,
	OPTION_PASSIVE_DOMAINS,
	OPTION_PASSIVE_IMAGES,
	OPTION_XEN,
	OPTION_VMLINUX,
	OPTION_XEN_SOURCE,
	OPTION_GUEST_FREQ,
	OPTION_GUEST_MEMORY,
};

static const struct option long_options[] = {
	{ "help", no_argument, NULL, 'h' },
	{ "output", required_argument, NULL, 'o' },
	{ "event", required_argument, NULL, 'e' },
	{ "freq", required_argument, NULL, 'F' },
	{ "count", required_argument, NULL, 'c' },
	{ "all-cpus", no_argument, NULL, 'a' },
	{ "cpu", required_argument, NULL, 'C' },
	{ "pid", required_argument, NULL, 'p' },
	{ "tid", required_argument, NULL, 't' },
	{ "call-graph", required_argument, NULL, OPTION_CALL_GRAPH },
	{ "stack-size", required_argument, NULL, OPTION_STACK_SIZE },
	{ "image-path", required_argument, NULL, OPTION_IMAGE_PATH },
	{ "guest-root", required_argument, NULL, OPTION_GUEST_ROOT },
	{ "xen-trace", no_argument, NULL, OPTION_XEN_TRACE },
	{ "interval", required_argument, NULL, OPTION_INTERVAL },
	{ "rotate", required_argument, NULL, OPTION_ROTATE },
	{ "keep-size", required_argument, NULL, OPTION_KEEP_SIZE },
	{ "keep-time", required_argument, NULL, OPTION_KEEP_TIME },
	{ "on-rotate", required_argument, NULL, OPTION_ON_ROTATE },
	{ "duration", required_argument, NULL, OPTION_DURATION },
	{ "passive-domains", required_argument, NULL, OPTION_PASSIVE_DOMAINS },
	{ "passive-images", required_argument, NULL, OPTION_PASSIVE_IMAGES },
	{ "xen", required_argument, NULL, OPTION_XEN },
	{ "vmlinux", required_argument, NULL, OPTION_VMLINUX },
	{ "xen-source", required_argument, NULL, OPTION_XEN_SOURCE },
	{ "guest-freq", required_argument, NULL, OPTION_GUEST_FREQ },
	{ "guest-memory", required_argument, NULL, OPTION_GUEST_MEMORY },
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
static struct error *parse_call_graph(const char *text, struct record_options *options)
{
	options->perf.stacks = true;
	options->frame_pointers_only = strcmp(text, "fp") == 0;
	if (strncmp(text, "dwarf,", strlen("dwarf,")) == 0)
		return parse_stack_size(text + strlen("dwarf,"), &options->perf.stack_bytes);
	if (!options->frame_pointers_only && strcmp(text, "auto") != 0 &&
	    strcmp(text, "dwarf") != 0)
		return error_new("'%s' is not auto, fp or dwarf", text);
	return NULL;
}

static struct error *parse_switch(const char *text, bool *on)
{
	*on = strcmp(text, "on") == 0;
	return *on || strcmp(text, "off") == 0 ? NULL : error_new("'%s' is not on or off", text);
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
static struct error *parse_keep_time(const char *text, struct record_options *options)
{
	TRY(parse_long_time(text, &options->keep_ns));
	options->keep_time_ends_in_m = last_of(text) == 'm';
	if (isalpha((unsigned char)last_of(text)) || options->keep_ns >= MIN_BARE_KEEP_TIME)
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
static struct error *check_keep_time(const struct record_options *options)
{
	if (options->keep_ns && options->keep_ns < options->rotation)
		return error_new(
			"--keep-time is shorter than one segment; write it like 12h or 30d, "
			"or give a shorter --rotate");
	if (options->keep_time_ends_in_m && options->keep_ns / 3 < options->rotation)
		return error_new("--keep-time: m may be months or minutes; write it like 365d or "
				 "12min");
	return NULL;
}

static struct error *parse_hook(const char *text, const char **hook)
{
	const char last = last_of(text);

	*hook = text;
	if (!last)
		return error_new("the command is empty");
	if (strchr(";&|", last) && !strchr(text, '#') && !strchr(text, '\\'))
		return error_new("the segment's path would be run as a command; remove the last %c",
				 last);
	return NULL;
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

static struct error *parse_option(int option, const char *text, struct record_options *options)
{
	struct perf_options *perf = &options->perf;
	struct xen_options *xen = &options->xen;

	switch (option) {
	case 'h':
		options->wants_help = true;
		return NULL;
	case 'a':
		perf->system_wide = true;
		return NULL;
	case 'g':
		perf->stacks = true;
		return NULL;
	case 'o':
		return in_option("-o", parse_path(text, &options->output));
	case 'e':
		return in_option("-e", events_parse(text, &options->events));
	case 'F':
		return in_option("-F", parse_number(text, 1, NS_PER_S, &perf->rate.frequency));
	case 'c':
		return in_option("-c", parse_number(text, 1, INT64_MAX, &perf->rate.count));
	case 'C':
		return in_option("-C", parse_number_list(text, INT32_MAX, &perf->cpus));
	case 'p':
		return in_option("-p", parse_tasks(text, &perf->pids));
	case 't':
		return in_option("-t", parse_tasks(text, &perf->tids));
	case OPTION_CALL_GRAPH:
		return in_option("--call-graph", parse_call_graph(text, options));
	case OPTION_STACK_SIZE:
		return in_option("--stack-size", parse_stack_size(text, &perf->stack_bytes));
	case OPTION_IMAGE_PATH:
		return in_option("--image-path", image_options_add_folders(&options->images, text));
	case OPTION_GUEST_ROOT:
		return in_option("--guest-root", image_options_add_root(&options->images, text));
	case OPTION_XEN_TRACE:
		xen->trace = true;
		return NULL;
	case OPTION_INTERVAL:
		return in_option("--interval", parse_rotation(text, &options->interval));
	case OPTION_ROTATE:
		return in_option("--rotate", parse_segment_time(text, &options->rotation));
	case OPTION_KEEP_SIZE:
		return in_option("--keep-size", parse_keep_size(text, &options->keep_bytes));
	case OPTION_KEEP_TIME:
		return in_option("--keep-time", parse_keep_time(text, options));
	case OPTION_ON_ROTATE:
		return in_option("--on-rotate", parse_hook(text, &options->hook));
	case OPTION_DURATION:
		return in_option("--duration", parse_time_limit(text, &options->duration));
	case OPTION_PASSIVE_DOMAINS:
		return in_option("--passive-domains",
				 guest_list_add(text, GUESTS_IN_OPTION, &options->passive_domains));
	case OPTION_PASSIVE_IMAGES:
		return in_option("--passive-images",
				 image_options_add_guests(&options->images, text));
	case OPTION_XEN:
		return in_option("--xen", parse_path(text, &options->images.xen));
	case OPTION_VMLINUX:
		return in_option("--vmlinux", parse_path(text, &options->images.vmlinux));
	case OPTION_XEN_SOURCE:
		return in_option("--xen-source", parse_xen_sources(text, &xen->sources));
	case OPTION_GUEST_FREQ:
		return in_option("--guest-freq",
				 parse_number(text, 1, MAX_GUEST_FREQUENCY, &xen->guest_frequency));
	default:
		return in_option("--guest-memory", parse_switch(text, &xen->guest_memory));
	}
}

struct error *record_options_settle(struct record_options *options)
{
	struct perf_options *perf = &options->perf;
	bool has_tasks = perf->pids.len || perf->tids.len;
	bool has_guests = options->passive_domains.len;

	options->output = options->output ?: "xprof.data";
	if (options->interval)
		return error_new("--interval is for xprof top; for segments, give --rotate");
	if (perf->rate.frequency && perf->rate.count)
		return error_new("-F and -c both set the rate; give one of them");
	if (!options->rotation && (options->keep_bytes || options->keep_ns || options->hook))
		options->rotation = DEFAULT_ROTATION;
	TRY(check_keep_time(options));
	if (perf->stack_bytes && (!perf->stacks || options->frame_pointers_only))
		return error_new("--stack-size is for unwinding by DWARF; add -g");
	if (perf->stacks && !options->frame_pointers_only && !perf->stack_bytes)
		perf->stack_bytes = MAX_STACK_BYTES;
	if (!has_guests && (options->images.guest_roots.len || options->xen.trace))
		return error_new("%s has no guests to go with; add --passive-domains",
				 options->xen.trace ? "--xen-trace" : "--guest-root");
	if (!has_guests && options->images.guests.len)
		return error_new(
			"--passive-images has no guests to go with; add --passive-domains");
	if (!has_guests && (options->xen.guest_frequency || options->xen.sources & XEN_SOURCE_VCPU))
		return error_new("%s has no guests to sample; add --passive-domains",
				 options->xen.guest_frequency ? "--guest-freq"
							      : "--xen-source=vcpu");
	if (has_tasks && (perf->system_wide || has_guests || options->xen.sources))
		return error_new(
			"-p and -t pick tasks, but %s samples the whole host; give one or the "
			"other, and filter with xprof report --pid",
			perf->system_wide ? "-a" : "a Xen source");
	perf->system_wide |= has_guests || options->xen.sources || (perf->cpus.len && !has_tasks);
	if (!perf->system_wide && !has_tasks && !options->command)
		return error_new("nothing to record; give a command after --, or -a, -p or "
				 "--passive-domains");

	options->xen.rate = perf->rate;
	options->xen.stacks = perf->stacks;
	options->xen.rotates = options->rotation;
	vec_each(event, &options->events)
		if (event_is_hardware(event))
			TRY_ALLOC(vec_push(&options->xen.events, *event));
	return NULL;
}

static void quote_word(const char *word, struct buffer *line)
{
	bool plain = *word && !word[strcspn(word, " \t\n'\"\\$&|;<>()*?`#~!{}[]")];

	buffer_printf(line, plain ? " " : " '");
	for (; *word; word++)
		buffer_append(line, *word == '\'' ? "'\\''" : word, *word == '\'' ? 4 : 1);
	buffer_append(line, "'", !plain);
}

struct error *record_options_read(int argc, char **argv, struct record_options *options)
{
	*options = (struct record_options){ .xen.guest_memory = true };
	buffer_printf(&options->command_line, "xprof");
	for (int i = 0; i < argc; i++)
		quote_word(argv[i], &options->command_line);

	for (int option;
	     !options->wants_help &&
	     (option = getopt_long(argc, argv, "+:hago:e:F:c:C:p:t:", long_options, NULL)) >= 0;)
		TRY(option == '?' || option == ':' ? bad_option(option, argv)
						   : parse_option(option, optarg, options));
	if (optind < argc)
		options->command = argv + optind;
	return NULL;
}

struct error *record_options_parse(int argc, char **argv, struct record_options *options)
{
	TRY(record_options_read(argc, argv, options));
	return options->wants_help ? NULL : record_options_settle(options);
}

void record_options_deinit(struct record_options *options)
{
	vec_deinit(&options->events);
	vec_deinit(&options->perf.events);
	vec_deinit(&options->perf.cpus);
	vec_deinit(&options->perf.pids);
	vec_deinit(&options->perf.tids);
	vec_deinit(&options->xen.events);
	string_vec_deinit(&options->only_images);
	buffer_deinit(&options->passive_domains);
	buffer_deinit(&options->command_line);
	image_options_deinit(&options->images);
}
