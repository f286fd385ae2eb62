/* xprof service: record, with the defaults of a service and the settings in a file. */
#include "cmd.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include <xprof/io.h>
#include <xprof/parse.h>
#include <xprof/xen.h>

#include "record/options.h"

#define SETTINGS_PATH "/etc/xprof.conf"
#define BLANKS " \t\r"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

static const char help[] =
	"Usage: xprof service [options]\n"
	"\n"
	"Record the whole host, and all guests if this is a dom0, into a folder of segments,\n"
	"until stopped. xprof.service runs this. SIGHUP starts a new segment.\n"
	"\n"
	"      --config FILE   the settings (default " SETTINGS_PATH ")\n"
	"      --check         check the settings, and show the xprof record that they mean\n"
	"      --put-back      only undo what killed recorders have left in Xen\n"
	"  -h, --help          show this\n";

enum setting_id {
	SETTING_GUESTS,
	SETTING_EXCLUDE_GUESTS,
	SETTING_CALL_GRAPH,
};

/* Past the first two, each is the option of record that has its name. "" or "off" leaves it out. */
static const struct setting {
	const char *name;
	const char *initial;
	bool is_about_guests;
} settings[] = {
	[SETTING_GUESTS] = { "guests", "all", true },
	[SETTING_EXCLUDE_GUESTS] = { "exclude-guests", "", true },
	[SETTING_CALL_GRAPH] = { "call-graph", "auto", false },
	{ "output", "/var/lib/xprof", false },
	{ "freq", "19", false },
	{ "stack-size", "", false },
	{ "rotate", "10m", false },
	{ "keep-size", "1GiB", false },
	{ "keep-time", "", false },
	{ "on-rotate", "", false },
	{ "guest-freq", "19", true },
	{ "guest-memory", "on", true },
};

static char *trim(char *text)
{
	char *end = text + strlen(text);

	while (end > text && isspace((unsigned char)end[-1]))
		*--end = '\0';
	return text + strspn(text, BLANKS);
}

static struct error *parse_line(char *line, const char **values)
{
	char *equals = strchr(line, '=');

	if (!*line || *line == '#')
		return NULL;
	if (!equals)
		return error_new("'%s' is not NAME = VALUE", line);
	*equals = '\0';

	char *name = trim(line);
	char *value = trim(equals + 1);
	size_t length = strlen(value);

	if (length >= 2 && strchr("\"'", value[0]) &&
	    strchr(value + 1, value[0]) == value + length - 1) {
		value[length - 1] = '\0';
		value++;
	}
	for (char *mark = name; (mark = strchr(mark, '_'));)
		*mark = '-';
	for (size_t i = 0; i < ARRAY_LEN(settings); i++) {
		if (strcasecmp(name, settings[i].name) != 0)
			continue;
		if (values[i] != settings[i].initial)
			return error_new("%s is set twice; keep one line", settings[i].name);

		/* Read as part of a guest's name, a comment would leave that guest in the
		 * recording. */
		char *comment =
			strcmp(settings[i].name, "on-rotate") == 0 ? NULL : strchr(value, '#');

		if (comment && (comment == value || isspace((unsigned char)comment[-1])))
			*comment = '\0';
		values[i] = trim(value);
		return NULL;
	}
	return error_new("there is no setting '%s'; see xprof-service(1)", name);
}

/* Each kind of line end becomes one line feed, and each no-break space a space. */
static void normalise(char *text)
{
	char *to = text;

	for (const char *from = text; *from; from++) {
		bool no_break_space = from[0] == '\xc2' && from[1] == '\xa0';

		from += no_break_space || (from[0] == '\r' && from[1] == '\n');
		*to++ = no_break_space ? ' ' : *from == '\r' ? '\n' : *from;
	}
	*to = '\0';
}

/* The values point into text. */
static struct error *read_settings(const char *path, bool must_exist, struct buffer *text,
				   const char **values)
{
	struct error *error = read_path(path, 1 << 20, text);

	for (size_t i = 0; i < ARRAY_LEN(settings); i++)
		values[i] = settings[i].initial;
	if (error && (must_exist || error->errnum != ENOENT))
		return error_wrap(error, "%s", path);
	error_destroy(error);
	if (strlen(buffer_string(text)) != text->len)
		return error_new("%s is not plain text; save it as UTF-8", path);

	char *rest = (char *)text->data;

	TRY_ALLOC(rest);
	normalise(rest);
	if (strncmp(rest, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) == 0)
		rest += strlen(BYTE_ORDER_MARK);
	for (unsigned int number = 1; rest; number++)
		if ((error = parse_line(trim(strsep(&rest, "\n")), values)))
			return error_wrap(error, "%s:%u", path, number);
	return NULL;
}

static struct error *add_word(string_vec *words, const char *name, const char *value)
{
	char *word;

	TRY_ALLOC(vec_reserve(words, words->len + 2) &&
		  asprintf(&word, value ? "--%s=%s" : "%s", name, value) >= 0);
	words->data[words->len++] = word;
	words->data[words->len] = NULL;
	return NULL;
}

static bool is_off(const char *value)
{
	return !*value || strcasecmp(value, "off") == 0 || strcasecmp(value, "none") == 0;
}

static struct error *add_guests(const char *const *values, string_vec *words)
{
	CLEANUP(string_vec_deinit) string_vec excluded = { 0 };
	AUTO_BUFFER struct buffer list = { 0 };

	buffer_printf(&list, "%s", values[SETTING_GUESTS]);
	if (*values[SETTING_EXCLUDE_GUESTS]) {
		if (strcmp(values[SETTING_GUESTS], "all") != 0)
			return error_new("exclude-guests goes with guests = all");
		TRY(in_option("exclude-guests",
			      parse_list(values[SETTING_EXCLUDE_GUESTS], &excluded)));
	}
	vec_each(name, &excluded) {
		char *rest;

		/*
		 * Names that only spaces divide are taken both ways: leaving out more does
		 * no harm.
		 */
		buffer_printf(&list, ",-%s", *name);
		for (char *word = strpbrk(*name, BLANKS) ? strtok_r(*name, BLANKS, &rest) : NULL;
		     word; word = strtok_r(NULL, BLANKS, &rest))
			buffer_printf(&list, ",-%s", word);
	}
	return add_word(words, "passive-domains", buffer_string(&list));
}

static struct error *make_command(const char *const *values, bool with_guests, string_vec *words)
{
	with_guests &= !is_off(values[SETTING_GUESTS]);
	TRY(add_word(words, "record", NULL));
	TRY(with_guests ? add_guests(values, words) : add_word(words, "-a", NULL));
	TRY(add_word(words, "event", "cpu-clock"));
	for (size_t i = SETTING_CALL_GRAPH; i < ARRAY_LEN(settings); i++) {
		bool is_switch = strcmp(settings[i].initial, "on") == 0;

		if ((is_switch || !is_off(values[i])) &&
		    (with_guests || !settings[i].is_about_guests))
			TRY(add_word(words, settings[i].name, values[i]));
	}
	return NULL;
}

static struct error *parse_command(const string_vec *words, struct record_options *options)
{
	optind = 0;
	TRY(record_options_parse((int)words->len, words->data, options));
	options->is_service = options->xen.keeps_budget = true;
	return options->rotation ? NULL : error_new("a service must rotate; set rotate, as in 10m");
}

/* Settings about guests are checked on any host, so that a file can be tried anywhere. */
static struct error *check_all(const char *const *values)
{
	CLEANUP(string_vec_deinit) string_vec words = { 0 };
	CLEANUP(record_options_deinit) struct record_options options = { 0 };

	TRY(make_command(values, true, &words));
	return parse_command(&words, &options);
}

static int serve(const char *path, bool only_check)
{
	CLEANUP(string_vec_deinit) string_vec words = { 0 };
	CLEANUP(record_options_deinit) struct record_options options = { 0 };
	AUTO_BUFFER struct buffer text = { 0 };
	const char *values[ARRAY_LEN(settings)];
	struct error *error = read_settings(path ?: SETTINGS_PATH, path, &text, values);

	if (error)
		return fail(error, EXIT_USAGE);
	error = check_all(values) ?: make_command(values, xen_is_dom0(), &words) ?: parse_command(&words, &options);
	if (error)
		return fail(error_wrap(error, "%s", path ?: SETTINGS_PATH), EXIT_USAGE);
	if (only_check)
		return puts(buffer_string(&options.command_line)) < 0;
	return record_run(&options) ? EXIT_FAILURE : EXIT_SUCCESS;
}

int service_main(int argc, char **argv)
{
	static const struct option long_options[] = {
		{ "config", required_argument, NULL, 'c' },
		{ "check", no_argument, NULL, 'k' },
		{ "put-back", no_argument, NULL, 'p' },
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
	if (action != 'p')
		return serve(path, action == 'k');

	struct error *error = record_put_xen_back();

	return error ? fail(error, EXIT_FAILURE) : EXIT_SUCCESS;
}
