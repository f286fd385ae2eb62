/* Reads opcontrol's command line into actions and settings. */
#include "control_options.h"

#include <errno.h>
#include <string.h>

#include <xprof/report/oprofile.h>

#include "cmd.h"
#include "compat.h"
#include "record/guest_list.h"
#include "session.h"

const char control_help[] =
	"Usage: opcontrol [actions] [settings]\n"
	"\n"
	"Profile the whole host, and in a Xen dom0 its guests, in the background.\n"
	"\n"
	"Actions:\n"
	"      --init                  check that sampling works here\n"
	"      --setup                 check and keep the settings; any setting implies it\n"
	"      --start-daemon          check everything, and note the domains for --start\n"
	"  -s, --start                 begin sampling\n"
	"  -d, --dump                  write out every sample taken so far\n"
	"  -t, --stop                  stop sampling\n"
	"  -h, --shutdown, --deinit    stop, and forget the domains\n"
	"      --reset                 delete the current session's samples\n"
	"      --save=NAME             move them to the session NAME\n"
	"      --status                show the state and the settings\n"
	"  -l, --list-events           show this machine's events\n"
	"  -V, --verbose               show the xprof record that this stands for\n"
	"  -v, --version               show the version\n"
	"  -?, --help                  show this\n"
	"\n"
	"Settings, which are kept in ~/.oprofile/xprofrc:\n"
	"  -e, --event=EVENT           NAME:count[:unitmask[:kernel[:user]]], one of perf's\n"
	"                              names, or default; may be repeated\n"
	"  -p, --separate=LIST         none, lib, kernel, thread, cpu or all\n"
	"  -c, --callgraph=DEPTH       count this many callers; 0 for none\n"
	"  -i, --image=LIST            record only these images; all for every one\n"
	"      --vmlinux=FILE          name the kernel from this file, if it is what runs\n"
	"      --no-vmlinux            name it from kallsyms\n"
	"      --xen=FILE              name Xen from this xen-syms, and sample it; or none\n"
	"      --session-dir=DIR       default " SYSTEM_SESSION_DIR "\n"
	"\n"
	"Guests, with --start-daemon or --start, until --shutdown:\n"
	"      --passive-domains=LIST, --domains=LIST      by id or name, or all\n"
	"      --passive-images=LIST, --domains-images=LIST   their kernels, in that order\n"
	"      --active-domains=LIST   are profiled passively too\n"
	"\n"
	"Accepted, with no effect:\n"
	"      --kernel-range  --xen-range  --buffer-size  --buffer-watershed\n"
	"      --cpu-buffer-size  --note-table-size\n"
	"\n"
	"See xprof-oprofile(1).\n";

enum {
	OPTION_INIT = 256,
	OPTION_SETUP,
	OPTION_START_DAEMON,
	OPTION_RESET,
	OPTION_SAVE,
	OPTION_STATUS,
	OPTION_VMLINUX,
	OPTION_NO_VMLINUX,
	OPTION_XEN,
	OPTION_SESSION_DIR,
	OPTION_PASSIVE_DOMAINS,
	OPTION_PASSIVE_IMAGES,
	OPTION_ACTIVE_DOMAINS,
	OPTION_KERNEL_RANGE,
	OPTION_XEN_RANGE,
	OPTION_BUFFER_SIZE,
	OPTION_BUFFER_WATERSHED,
	OPTION_CPU_BUFFER_SIZE,
	OPTION_NOTE_TABLE_SIZE,
};

static const struct option long_options[] = {
	{ "init", no_argument, NULL, OPTION_INIT },
	{ "setup", no_argument, NULL, OPTION_SETUP },
	{ "start-daemon", no_argument, NULL, OPTION_START_DAEMON },
	{ "start", no_argument, NULL, 's' },
	{ "dump", no_argument, NULL, 'd' },
	{ "stop", no_argument, NULL, 't' },
	{ "shutdown", no_argument, NULL, 'h' },
	{ "deinit", no_argument, NULL, 'h' },
	{ "reset", no_argument, NULL, OPTION_RESET },
	{ "save", required_argument, NULL, OPTION_SAVE },
	{ "status", no_argument, NULL, OPTION_STATUS },
	{ "list-events", no_argument, NULL, 'l' },
	{ "verbose", optional_argument, NULL, 'V' },
	{ "version", no_argument, NULL, 'v' },
	{ "help", no_argument, NULL, OPTION_HELP },
	{ "event", required_argument, NULL, 'e' },
	{ "separate", required_argument, NULL, 'p' },
	{ "callgraph", required_argument, NULL, 'c' },
	{ "image", required_argument, NULL, 'i' },
	{ "vmlinux", required_argument, NULL, OPTION_VMLINUX },
	{ "no-vmlinux", no_argument, NULL, OPTION_NO_VMLINUX },
	{ "xen", required_argument, NULL, OPTION_XEN },
	{ "session-dir", required_argument, NULL, OPTION_SESSION_DIR },
	{ "passive-domains", required_argument, NULL, OPTION_PASSIVE_DOMAINS },
	{ "domains", required_argument, NULL, OPTION_PASSIVE_DOMAINS },
	{ "passive-images", required_argument, NULL, OPTION_PASSIVE_IMAGES },
	{ "domains-images", required_argument, NULL, OPTION_PASSIVE_IMAGES },
	{ "active-domains", required_argument, NULL, OPTION_ACTIVE_DOMAINS },
	{ "kernel-range", required_argument, NULL, OPTION_KERNEL_RANGE },
	{ "xen-range", required_argument, NULL, OPTION_XEN_RANGE },
	{ "buffer-size", required_argument, NULL, OPTION_BUFFER_SIZE },
	{ "buffer-watershed", required_argument, NULL, OPTION_BUFFER_WATERSHED },
	{ "cpu-buffer-size", required_argument, NULL, OPTION_CPU_BUFFER_SIZE },
	{ "note-table-size", required_argument, NULL, OPTION_NOTE_TABLE_SIZE },
	{ 0 },
};

static const struct {
	int option;
	enum action action;
} actions[] = {
	{ OPTION_HELP, ACTION_HELP },	{ 'v', ACTION_VERSION },
	{ 'l', ACTION_LIST_EVENTS },	{ OPTION_INIT, ACTION_INIT },
	{ OPTION_SETUP, ACTION_SETUP }, { OPTION_START_DAEMON, ACTION_START_DAEMON },
	{ 's', ACTION_START },		{ 'd', ACTION_DUMP },
	{ 't', ACTION_STOP },		{ 'h', ACTION_SHUTDOWN },
	{ OPTION_RESET, ACTION_RESET }, { OPTION_STATUS, ACTION_STATUS },
};

struct parser {
	struct control_options *options;
	struct buffer events;
	string_vec passive, active;
	struct image_options images;
};

static void parser_deinit(struct parser *parser)
{
	buffer_deinit(&parser->events);
	string_vec_deinit(&parser->passive);
	string_vec_deinit(&parser->active);
	image_options_deinit(&parser->images);
}

static struct error *give(struct parser *parser, enum setting setting, const char *value)
{
	parser->options->is_given[setting] = true;
	return settings_set(&parser->options->given, setting, value);
}

/* A later opcontrol runs elsewhere. Links stay, since /boot/vmlinux may be one that moves on. */
static struct error *append_absolute(struct buffer *out, const char *path)
{
	AUTO_FREE char *folder = *path == '/' ? NULL : getcwd(NULL, 0);

	if (!*path)
		return error_new("a path is empty; give one after the =");
	if (*path == '~')
		return error_new("'%s' is not expanded; give the whole path", path);
	if (*path != '/' && !folder)
		return error_system(errno, "cannot tell where %s is", path);
	buffer_printf(out, "%s%s%s", folder ?: "", folder ? "/" : "", path);
	return NULL;
}

static struct error *give_path(struct parser *parser, enum setting setting, const char *path)
{
	AUTO_BUFFER struct buffer whole = { 0 };

	TRY(append_absolute(&whole, path));
	return give(parser, setting, buffer_string(&whole));
}

static struct error *give_images(struct parser *parser, const char *list)
{
	CLEANUP(string_vec_deinit) string_vec patterns = { 0 };
	AUTO_BUFFER struct buffer joined = { 0 };

	if (strcasecmp(list, "all") != 0)
		TRY(in_option("--image", image_patterns_add(&patterns, list)));
	vec_each(pattern, &patterns)
		buffer_printf(&joined, "%s%s", joined.len ? "," : "", *pattern);
	return give(parser, SETTING_IMAGE, buffer_string(&joined));
}

static struct error *add_domains(const char *list, string_vec *domains)
{
	AUTO_BUFFER struct buffer joined = { 0 };

	TRY(guest_list_add(list, GUESTS_IN_OPTION, &joined));
	return parse_list(buffer_string(&joined), domains);
}

static struct error *take_session_name(struct control_options *options, const char *name)
{
	options->actions |= ACTION_SAVE;
	options->save_as = name;
	if (*name && *name != '.' && !strpbrk(name, "/,") && strcmp(name, CURRENT_SESSION) != 0)
		return NULL;
	return error_new("--save: '%s' cannot name a session; give a plain name", name);
}

static void say_no_effect(int option)
{
	const struct option *found = long_options;

	while (found->val != option)
		found++;
	say("--%s has no effect: %s", found->name,
	    option <= OPTION_XEN_RANGE ? "xprof finds where each image lies"
				       : "xprof sizes its own buffers, and reports any loss");
}

static struct error *take(struct parser *parser, int option, char **argv)
{
	/* OProfile took -e=VALUE too. */
	const char *value = optarg ? optarg + (option < OPTION_HELP && *optarg == '=') : "";
	unsigned int separate;
	uint64_t depth;

	for (size_t i = 0; i < ARRAY_LEN(actions); i++) {
		if (actions[i].option == option) {
			parser->options->actions |= actions[i].action;
			return NULL;
		}
	}
	switch (option) {
	case OPTION_SAVE:
		return take_session_name(parser->options, value);
	case 'V':
		parser->options->is_verbose = true;
		return NULL;
	case 'e':
		if (!*value)
			return error_new("--event needs an event, or default");
		buffer_printf(&parser->events, "%s%s", parser->events.len ? "," : "", value);
		return give(parser, SETTING_EVENTS,
			    strcmp(buffer_string(&parser->events), "default") == 0
				    ? NULL
				    : buffer_string(&parser->events));
	case 'p':
		TRY(in_option("--separate", separation_parse(value, &separate)));
		return give(parser, SETTING_SEPARATE, value);
	case 'c':
		TRY(in_option("--callgraph", parse_number(value, 0, UINT32_MAX, &depth)));
		return give(parser, SETTING_CALLGRAPH, depth ? value : NULL);
	case 'i':
		return give_images(parser, value);
	case OPTION_VMLINUX:
		return in_option("--vmlinux", give_path(parser, SETTING_VMLINUX, value));
	case OPTION_NO_VMLINUX:
		return give(parser, SETTING_VMLINUX, NULL);
	case OPTION_XEN:
		return strcmp(value, "none") == 0
			       ? give(parser, SETTING_XEN, NULL)
			       : in_option("--xen", give_path(parser, SETTING_XEN, value));
	case OPTION_SESSION_DIR:
		return in_option("--session-dir", give_path(parser, SETTING_SESSION_DIR, value));
	case OPTION_PASSIVE_DOMAINS:
		return in_option("--passive-domains", add_domains(value, &parser->passive));
	case OPTION_PASSIVE_IMAGES:
		return in_option("--passive-images",
				 image_options_add_guests(&parser->images, value));
	case OPTION_ACTIVE_DOMAINS:
		say("--active-domains: Linux no longer has the guest's driver, so these are "
		    "profiled "
		    "passively");
		return in_option("--active-domains", add_domains(value, &parser->active));
	case OPTION_KERNEL_RANGE ... OPTION_NOTE_TABLE_SIZE:
		say_no_effect(option);
		parser->options->actions |= ACTION_SETUP;
		return NULL;
	default:
		return bad_option(option, argv);
	}
}

/* Active domains take no place in the list of images, so with them each image names its domain. */
static struct error *give_domains(struct parser *parser)
{
	AUTO_BUFFER struct buffer domains = { 0 };
	AUTO_BUFFER struct buffer images = { 0 };

	if (!parser->passive.len && !parser->active.len && !parser->images.guests.len)
		return NULL;
	if (!(parser->options->actions & (ACTION_START | ACTION_START_DAEMON)))
		return error_new("lists of domains are not kept; give them with --start-daemon or "
				 "--start");
	vec_each(domain, &parser->passive)
		buffer_printf(&domains, "%s,", *domain);
	vec_each(domain, &parser->active)
		if (strcmp(*domain, "0") != 0)
			buffer_printf(&domains, "%s,", *domain);
	if (parser->active.len)
		TRY(image_options_check_count(&parser->images, parser->passive.len));
	for (size_t i = 0; i < parser->images.guests.len; i++) {
		const struct guest_image_option *image = &parser->images.guests.data[i];

		if (image->domain || parser->active.len)
			buffer_printf(&images, "%s:", image->domain ?: parser->passive.data[i]);
		TRY(append_absolute(&images, image->path));
		buffer_printf(&images, ",");
	}
	domains.len -= domains.len > 0;
	images.len -= images.len > 0;
	TRY(give(parser, SETTING_DOMAINS, buffer_string(&domains)));
	return give(parser, SETTING_DOMAIN_IMAGES, buffer_string(&images));
}

struct error *control_options_parse(int argc, char **argv, struct control_options *options)
{
	CLEANUP(parser_deinit) struct parser parser = { .options = options };

	for (int option;
	     (option = compat_getopt(argc, argv, ":sdthlV::ve:p:c:i:", long_options)) != -1;)
		TRY(take(&parser, option, argv));
	if (options->actions & ACTION_HELP)
		return NULL;
	if (optind < argc)
		return error_new("unexpected argument '%s'; see opcontrol --help", argv[optind]);
	TRY(give_domains(&parser));
	for (enum setting setting = 0; setting < SETTING_BOOT; setting++)
		options->actions |= options->is_given[setting] ? ACTION_SETUP : 0;
	return options->actions ? NULL : error_new("nothing to do; see opcontrol --help");
}
