/* xprof service: record, with the defaults of a service and the settings in a file. */
#include "cmd.h"

#include <ctype.h>
#include <errno.h>
#include <fnmatch.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>

#include <xprof/base/io.h>
#include <xprof/base/parse.h>

#include "push/service_hook.h"
#include "record/guest_list.h"
#include "record/record.h"
#include "settings_text.h"

#define SETTINGS_PATH "/etc/xprof.conf"
#define MIN_BARE_SECONDS 60 /* a smaller number is likelier to mean minutes or days */

static const char help[] =
	"Usage: xprof service [options]\n"
	"\n"
	"Record the whole host, and all guests if this is a dom0, into a folder of segments,\n"
	"until stopped. xprof.service runs this. SIGHUP starts a new segment.\n"
	"\n"
	"      --config FILE   the settings (default " SETTINGS_PATH ")\n"
	"      --check         check the settings, and show the xprof record that they mean\n"
	"      --put-back      only undo what killed recorders have left in Xen\n"
	"      --store-kcore   only open /proc/kcore, and leave it with systemd for the service\n"
	"  -h, --help          show this\n";

enum setting_id {
	SETTING_GUESTS,
	SETTING_EXCLUDE_GUESTS,
	SETTING_ON_ROTATE,
	SETTING_PYROSCOPE,
	SETTING_PARCA,
	SETTING_PUSH_CREDENTIALS,
	FIRST_PLAIN_SETTING, /* from here on, each is one of record's options */
};

enum setting_kind {
	VALUE_GUESTS,
	VALUE_WORD, /* in any case */
	VALUE_PATH,
	VALUE_TIME,
	VALUE_AMOUNT,
	VALUE_COMMAND,
	VALUE_TEXT,
};

/* "" or "off" leaves a setting's option out. */
static const struct service_setting {
	const char *name;
	const char *initial;
	enum record_option option;
	enum setting_kind kind;
	bool is_about_guests;
} settings[] = {
	[SETTING_GUESTS] = { "guests", "all", RECORD_PASSIVE_DOMAINS, VALUE_GUESTS, true },
	[SETTING_EXCLUDE_GUESTS] = { "exclude-guests", "", RECORD_PASSIVE_DOMAINS, VALUE_GUESTS,
				     true },
	[SETTING_ON_ROTATE] = { "on-rotate", "", RECORD_ON_ROTATE, VALUE_COMMAND, false },
	[SETTING_PYROSCOPE] = { "pyroscope", "", RECORD_ON_ROTATE, VALUE_TEXT, false },
	[SETTING_PARCA] = { "parca", "", RECORD_ON_ROTATE, VALUE_TEXT, false },
	[SETTING_PUSH_CREDENTIALS] = { "push-credentials", "", RECORD_ON_ROTATE, VALUE_TEXT,
				       false },
	{ "call-graph", "auto", RECORD_CALL_GRAPH, VALUE_WORD, false },
	{ "output", "/var/lib/xprof", RECORD_OUTPUT, VALUE_PATH, false },
	{ "freq", "19", RECORD_FREQ, VALUE_AMOUNT, false },
	{ "stack-size", "", RECORD_STACK_SIZE, VALUE_AMOUNT, false },
	{ "rotate", "10m", RECORD_ROTATE, VALUE_TIME, false },
	{ "keep-size", "1GiB", RECORD_KEEP_SIZE, VALUE_AMOUNT, false },
	{ "keep-time", "", RECORD_KEEP_TIME, VALUE_TIME, false },
	{ "guest-freq", "19", RECORD_GUEST_FREQ, VALUE_AMOUNT, true },
	{ "guest-memory", "on", RECORD_GUEST_MEMORY, VALUE_WORD, true },
};

static bool is_off(const char *value)
{
	return !*value || strcasecmp(value, "off") == 0 || strcasecmp(value, "none") == 0;
}

/* In place of a list, it would be one guest's name: exclude-guests = yes would leave out nobody. */
static bool is_yes_or_no(const char *value)
{
	return fnmatch("@(yes|no|true|false|on|enable?(d)|disable?(d))", value,
		       FNM_EXTMATCH | FNM_CASEFOLD) == 0;
}

/* Without its comment, which would swallow the path that is appended. */
static char *command_of(char *value)
{
	const char quote = strchr("\"'", *value) ? *value : '\0';
	const char *closing = quote ? strchr(value + 1, quote) : NULL;

	if (closing && strchr("#", closing[1 + strspn(closing + 1, " \t")]))
		value = value_without_quotes(value_without_comment(value));
	return value_without_comment(value);
}

static struct error *clean_value(const struct service_setting *setting, char *typed,
				 const char **out)
{
	if (setting->kind == VALUE_COMMAND) {
		*out = command_of(typed);
		return NULL;
	}

	char *value = value_without_comment(typed);
	char bare[16];

	/* A list of guests keeps its quotes, which say where a name ends. */
	if (setting->kind == VALUE_GUESTS) {
		snprintf(bare, sizeof(bare), "%s", value);

		const char *word = value_without_quotes(bare);

		if (is_yes_or_no(word))
			return error_new("'%s' is no list of guests; write guests = all or guests "
					 "= off, or for a guest of that name, [%s]",
					 word, word);
		*out = is_off(word) ? "" : value;
		return NULL;
	}

	const bool is_quoted = *value && strchr("\"'", *value);

	*out = value = value_without_quotes(value);
	for (char *at = value; setting->kind == VALUE_WORD && *at; at++)
		*at = (char)tolower((unsigned char)*at);
	if (!*value && *setting->initial)
		return error_new("there is no value; give one, or remove the line");
	if (setting->kind == VALUE_TIME && *value && !value[strspn(value, "0123456789.")] &&
	    strtod(value, NULL) < MIN_BARE_SECONDS)
		return error_new("'%s' has no unit; write it like 10min, 12h or 30d", value);
	if (setting->kind == VALUE_PATH &&
	    (is_off(value) || strchr("~$\"'\xe2", *value) ||
	     (!is_quoted && (strchr(value, ';') || strstr(value, " //")))))
		return error_new("'%s' is no folder; give a whole path, and start a comment with #",
				 value);
	return NULL;
}

/* The values point into text. A link that leads nowhere is not the absence of settings. */
static struct error *read_settings(const char *path, bool must_exist, struct buffer *text,
				   const char **values)
{
	struct error *error = read_path(path, 1 << 20, text);
	const char *names[ARRAY_LEN(settings)];
	char *typed[ARRAY_LEN(settings)] = { 0 };
	struct stat link;

	for (size_t i = 0; i < ARRAY_LEN(settings); i++) {
		names[i] = settings[i].name;
		values[i] = settings[i].initial;
	}
	if (error && (must_exist || error->errnum != ENOENT || lstat(path, &link) == 0))
		return error_wrap(error, "%s", path);
	error_destroy(error);
	TRY(settings_text_parse(text, path, names, ARRAY_LEN(names), typed));
	for (size_t i = 0; i < ARRAY_LEN(settings); i++)
		if (typed[i] && (error = clean_value(&settings[i], typed[i], &values[i])))
			return error_wrap(error, "%s: %s", path, names[i]);
	return NULL;
}

static struct error *set_guests(const char *const *values, struct record_arguments *arguments)
{
	AUTO_BUFFER struct buffer list = { 0 };

	TRY(in_option("guests", guest_list_add(values[SETTING_GUESTS], GUESTS_TO_TAKE, &list)));
	if (*values[SETTING_EXCLUDE_GUESTS]) {
		if (strncmp(buffer_string(&list), "all,", strlen("all,")) != 0)
			return error_new("exclude-guests goes with guests = all");
		TRY(in_option("exclude-guests", guest_list_add(values[SETTING_EXCLUDE_GUESTS],
							       GUESTS_TO_LEAVE_OUT, &list)));
	}
	list.len--;
	return record_arguments_set(arguments, RECORD_PASSIVE_DOMAINS, buffer_string(&list));
}

static const char *unless_off(const char *value)
{
	return is_off(value) ? "" : value;
}

static struct error *make_hook(const char *const *values, struct buffer *hook)
{
	const struct push_settings shipping = { unless_off(values[SETTING_PYROSCOPE]),
						unless_off(values[SETTING_PARCA]),
						unless_off(values[SETTING_PUSH_CREDENTIALS]),
						unless_off(values[SETTING_ON_ROTATE]) };

	if (*shipping.on_rotate)
		TRY(in_option("on-rotate", record_check_hook(shipping.on_rotate)));
	return push_settings_to_hook(&shipping, hook);
}

static struct error *apply_settings(const char *const *values, const char *hook, bool with_guests,
				    struct record_arguments *arguments)
{
	struct recorder_options *options = &arguments->options;

	with_guests &= !is_off(values[SETTING_GUESTS]);
	TRY(with_guests ? set_guests(values, arguments)
			: record_arguments_set(arguments, RECORD_ALL_CPUS, NULL));
	TRY(record_arguments_set(arguments, RECORD_EVENT, "cpu-clock"));
	for (size_t i = FIRST_PLAIN_SETTING; i < ARRAY_LEN(settings); i++) {
		const bool takes_off = settings[i].option == RECORD_GUEST_MEMORY;

		if ((takes_off || !is_off(values[i])) &&
		    (with_guests || !settings[i].is_about_guests))
			TRY(record_arguments_set(arguments, settings[i].option, values[i]));
	}
	if (*hook)
		TRY(record_arguments_set(arguments, RECORD_ON_ROTATE, hook));
	TRY(record_arguments_finish(arguments));
	options->notifies_systemd = options->xen.keeps_budget = true;
	if (!options->sink.rotation)
		return error_new("a service must rotate; set rotate, as in 10m");
	return NULL;
}

static int serve(const char *path, bool only_check)
{
	CLEANUP(record_arguments_deinit) struct record_arguments in_dom0 = { 0 }, here = { 0 };
	AUTO_BUFFER struct buffer text = { 0 };
	AUTO_BUFFER struct buffer hook = { 0 };
	const char *values[ARRAY_LEN(settings)];
	struct error *error = read_settings(path ?: SETTINGS_PATH, path, &text, values);

	if (error)
		return fail(error, EXIT_USAGE);

	/* Settings about guests are checked on any host, so that a file can be tried anywhere. */
	error = make_hook(values, &hook) ?: apply_settings(values, buffer_string(&hook), true, &in_dom0)
			?: apply_settings(values, buffer_string(&hook), xen_is_dom0(), &here);
	if (error)
		return fail(error_wrap(error, "%s", path ?: SETTINGS_PATH), EXIT_USAGE);
	if (only_check)
		return puts(here.options.command_line) < 0;
	return record_in_foreground(&here.options) ? EXIT_FAILURE : EXIT_SUCCESS;
}

int service_main(int argc, char **argv)
{
	static const struct option long_options[] = {
		{ "config", required_argument, NULL, 'c' },
		{ "check", no_argument, NULL, 'k' },
		{ "put-back", no_argument, NULL, 'p' },
		{ "store-kcore", no_argument, NULL, 's' },
		{ "help", no_argument, NULL, 'h' },
		{ 0 },
	};
	const char *path = NULL;
	int action = 0;

	for (int option; (option = getopt_long(argc, argv, ":h", long_options, NULL)) != -1;) {
		if (option == '?' || option == ':')
			return fail(bad_option(option, argv), EXIT_USAGE);
		if (option == 'c')
			path = optarg;
		else
			action = option;
	}
	if (action == 'h')
		return fputs(help, stdout) < 0;
	if (optind < argc)
		return fail(error_new("unexpected argument '%s'; see xprof service --help",
				      argv[optind]),
			    EXIT_USAGE);
	if (action != 'p' && action != 's')
		return serve(path, action == 'k');

	struct error *error =
		action == 's' ? recorder_store_kcore() : recorder_restore_xen(tell_user);

	return error ? fail(error, EXIT_FAILURE) : EXIT_SUCCESS;
}
