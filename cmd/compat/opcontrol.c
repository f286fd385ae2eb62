/*
 * opcontrol: carries out the actions, around a recorder in the background.
 *
 * No process waits between --start-daemon and --start, or after --stop: "the daemon" is then only
 * the list of domains in the state file. So a paused session holds no counter and no guest.
 */
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include <xprof/base/io.h>
#include <xprof/report/oprofile.h>
#include <xprof/symbolize/peek.h>

#include "cmd.h"
#include "compat.h"
#include "control_options.h"
#include "daemon.h"
#include "record/arguments.h"

#define SEGMENT_TIME "1h"

struct control {
	struct control_options options;
	struct settings settings;
	struct daemon daemon;
	char boot[64];
};

static void control_deinit(struct control *control)
{
	settings_deinit(&control->options.given);
	settings_deinit(&control->settings);
	daemon_deinit(&control->daemon);
}

static const char *setting(const struct control *control, enum setting which)
{
	return control->settings.values[which];
}

static bool wants(const struct control *control, unsigned int actions)
{
	return control->options.actions & actions;
}

static struct error *apply_given(struct control *control, enum setting first, enum setting end)
{
	for (enum setting which = first; which < end; which++)
		if (control->options.is_given[which])
			TRY(settings_set(&control->settings, which,
					 control->options.given.values[which]));
	return NULL;
}

static struct error *save_state(struct control *control, bool has_daemon, bool is_running)
{
	struct settings *settings = &control->settings;

	TRY(settings_set(settings, SETTING_BOOT, has_daemon ? control->boot : NULL));
	TRY(settings_set(settings, SETTING_RUNNING, is_running ? "yes" : NULL));
	for (enum setting which = SETTING_DOMAINS; which < SETTING_COUNT && !has_daemon; which++)
		TRY(settings_set(settings, which, NULL));
	return in_option(STATE_FILE, settings_write(settings, control->daemon.state, SETTING_BOOT,
						    SETTING_COUNT));
}

/* After a reboot the same ids are other domains. */
static struct error *load_state(struct control *control)
{
	if (!read_line("/proc/sys/kernel/random/boot_id", control->boot, sizeof(control->boot)))
		strcpy(control->boot, "unknown");
	TRY(settings_read(&control->settings, control->daemon.state, STATE_FILE, SETTING_BOOT,
			  SETTING_COUNT));
	if (daemon_pid(&control->daemon) || !setting(control, SETTING_BOOT))
		return NULL;
	if (strcmp(setting(control, SETTING_BOOT), control->boot) != 0)
		say("the daemon is from before a reboot; its state is cleared, and its samples "
		    "kept");
	else if (setting(control, SETTING_RUNNING))
		say("the recorder has died; its state is cleared, and its samples kept; see "
		    "%s/samples/" LOG_FILE,
		    control->daemon.dir.path);
	else
		return NULL;
	TRY(save_state(control, false, false));
	return recorder_restore_xen(tell_user);
}

static struct error *describe_setup(const struct control *control, struct oprofile_def *setup)
{
	uint64_t depth;

	TRY(in_option(
		"the setting callgraph",
		parse_number(setting(control, SETTING_CALLGRAPH) ?: "0", 0, UINT32_MAX, &depth)));
	*setup = (struct oprofile_def){ .depth = (uint32_t)depth,
					.images = setting(control, SETTING_IMAGE) ?: "" };
	return in_option(
		"the setting separate",
		separation_parse(setting(control, SETTING_SEPARATE) ?: "none", &setup->separate));
}

enum run_kind {
	RUN_NOT_AT_ALL, /* only parse the events */
	RUN_FOR_FILES,	/* for a moment, and with no counter or guest, which may be in use */
	RUN_AS_TRIAL,
	RUN_IN_EARNEST,
};

static struct error *choose_options(const struct control *control, enum run_kind run,
				    bool with_xenoprof, struct record_arguments *arguments)
{
	const bool for_files = run == RUN_FOR_FILES, in_earnest = run == RUN_IN_EARNEST;
	const struct {
		enum record_option option;
		const char *value; /* NULL leaves it out */
	} given[] = {
		{ RECORD_VMLINUX, setting(control, SETTING_VMLINUX) },
		{ RECORD_XEN, setting(control, SETTING_XEN) },
		{ RECORD_EVENT, for_files ? "cpu-clock" : setting(control, SETTING_EVENTS) },
		{ RECORD_PASSIVE_DOMAINS, for_files ? NULL : setting(control, SETTING_DOMAINS) },
		{ RECORD_PASSIVE_IMAGES,
		  for_files ? NULL : setting(control, SETTING_DOMAIN_IMAGES) },
	};

	TRY(record_arguments_set(arguments, RECORD_ALL_CPUS, NULL));
	for (size_t i = 0; i < ARRAY_LEN(given); i++)
		if (given[i].value)
			TRY(record_arguments_set(arguments, given[i].option, given[i].value));
	if (arguments->options.oprofile.depth)
		TRY(record_arguments_set(arguments, RECORD_STACKS, NULL));
	if (with_xenoprof)
		TRY(record_arguments_set(arguments, RECORD_XEN_SOURCE, "xenoprof"));
	TRY(in_earnest ? record_arguments_set(arguments, RECORD_ROTATE, SEGMENT_TIME)
		       : record_arguments_set(arguments, RECORD_DURATION, "1ms"));
	return record_arguments_set(arguments, RECORD_OUTPUT,
				    in_earnest ? control->daemon.dir.current : "/dev/null");
}

/* What --image keeps of the samples. */
struct image_filter {
	string_vec patterns;
	unsigned int separate;
};

static void image_filter_deinit(struct image_filter *filter)
{
	string_vec_deinit(&filter->patterns);
}

static bool image_filter_takes(const void *context, const struct peek *sample)
{
	const struct image_filter *filter = context;

	return op_images_take(&filter->patterns, filter->separate, sample);
}

static struct error *run_once(struct control *control, enum run_kind run, bool with_xenoprof,
			      bool *was_refused)
{
	CLEANUP(record_arguments_deinit) struct record_arguments arguments = { 0 };
	CLEANUP(image_filter_deinit) struct image_filter filter = { 0 };
	struct recorder_options *options = &arguments.options;
	struct oprofile_def *setup = &options->oprofile;

	TRY(describe_setup(control, setup));
	TRY(choose_options(control, run, with_xenoprof, &arguments));
	TRY(compat_finish_arguments(&arguments));
	if (*setup->images) {
		TRY(in_option("--image", parse_list(setup->images, &filter.patterns)));
		filter.separate = setup->separate;
		options->filter = (struct sample_filter){ image_filter_takes, &filter };
	}
	if (run == RUN_NOT_AT_ALL)
		return NULL;
	if (control->options.is_verbose)
		say("%s", options->command_line);

	/* Segments are here for --dump and --reset. This is no service, and xenoprof suits it. */
	options->xen.rotates = false;
	return daemon_run(&control->daemon, options, was_refused);
}

/* With --xen and no guests, only xenoprof can see Xen. */
static struct error *run_recorder(struct control *control, enum run_kind run)
{
	const bool wants_xenoprof = run >= RUN_AS_TRIAL && setting(control, SETTING_XEN) &&
				    !setting(control, SETTING_DOMAINS);
	bool with_xenoprof = wants_xenoprof && !setting(control, SETTING_CALLGRAPH);
	bool was_refused = false;
	struct error *error = run_once(control, run, with_xenoprof, &was_refused);

	if (was_refused && with_xenoprof) {
		error_destroy(error);
		with_xenoprof = false;
		error = run_once(control, run, with_xenoprof, &was_refused);
	}
	if (!error && run == RUN_IN_EARNEST && wants_xenoprof && !with_xenoprof)
		say("Xen itself is not sampled: without guests that takes xenoprof, which gives no "
		    "callers and is not everywhere; see xprof doctor");

	/* What a trial has to say will be said again at the start. */
	if (error || run == RUN_IN_EARNEST)
		daemon_show_start(&control->daemon);
	return error;
}

/* Settings are kept only once they are known to be good. */
static struct error *set_up(struct control *control)
{
	const struct control_options *options = &control->options;
	const bool is_running = daemon_pid(&control->daemon);
	const bool has_new_domains = options->is_given[SETTING_DOMAINS];
	const bool had_daemon = setting(control, SETTING_BOOT);
	const bool starts = wants(control, ACTION_START | ACTION_START_DAEMON);
	bool has_changed = false;

	if (is_running && has_new_domains)
		return error_new("the profiler is running; to change its domains, run opcontrol "
				 "--shutdown first");
	for (enum setting which = SETTING_EVENTS; which < SETTING_BOOT; which++)
		has_changed |= options->is_given[which];
	TRY(apply_given(control, SETTING_DOMAINS, SETTING_COUNT));
	if (starts && !is_running)
		TRY(run_recorder(control,
				 wants(control, ACTION_START) ? RUN_IN_EARNEST : RUN_AS_TRIAL));
	else if (wants(control, ACTION_INIT) || options->given.values[SETTING_VMLINUX] ||
		 options->given.values[SETTING_XEN])
		TRY(run_recorder(control, RUN_NOT_AT_ALL) ?: run_recorder(control, RUN_FOR_FILES));
	else if (has_changed)
		TRY(run_recorder(control, RUN_NOT_AT_ALL));

	if (starts)
		TRY(save_state(control, true, is_running || wants(control, ACTION_START)));
	if (wants(control, ACTION_SETUP))
		TRY(settings_save(&control->settings));
	if (is_running && has_changed)
		say("the profiler is running; the settings hold from the next --start after a "
		    "--stop");
	if (starts && !had_daemon)
		printf("Using log file %s/samples/" LOG_FILE "\nDaemon started.\n",
		       control->daemon.dir.path);
	if (wants(control, ACTION_START))
		puts("Profiler running.");
	return NULL;
}

/* Gives the number of the last segment that may be moved. No sample is lost at the cut. */
static struct error *take_segments(struct control *control, uint64_t *last)
{
	*last = UINT64_MAX;
	if (daemon_pid(&control->daemon))
		return daemon_cut(&control->daemon, last);
	return session_lock(&control->daemon.dir, control->daemon.current);
}

static struct error *save_session(struct control *control)
{
	const struct session_dir *dir = &control->daemon.dir;
	const char *name = control->options.save_as;
	AUTO_CLOSE int folder = -1;
	uint64_t last;

	if (faccessat(dir->samples, name, F_OK, AT_SYMLINK_NOFOLLOW) == 0)
		return error_new("%s/samples/%s exists; give --save another name", dir->path, name);
	if (!session_newest(control->daemon.current))
		return error_new("%s has no samples to save; run opcontrol --start", dir->current);
	TRY(take_segments(control, &last));
	TRY(session_open(dir, name, &folder));
	return in_option(dir->current, session_move(control->daemon.current, folder, last));
}

static struct error *reset_session(struct control *control)
{
	uint64_t last;

	TRY(take_segments(control, &last));
	return in_option(control->daemon.dir.current,
			 session_move(control->daemon.current, -1, last));
}

static struct error *stop(struct control *control)
{
	const bool stays = !wants(control, ACTION_SHUTDOWN);

	if (!setting(control, SETTING_BOOT) && !daemon_pid(&control->daemon)) {
		fputs("Daemon not running\n", stderr);
		return NULL;
	}
	if (daemon_pid(&control->daemon))
		puts("Stopping profiling.");
	TRY(daemon_stop(&control->daemon));
	if (!stays)
		puts("Killing daemon.");
	return save_state(control, stays, false);
}

static struct error *show_status(const struct control *control)
{
	CLEANUP(string_vec_deinit) string_vec events = { 0 };
	const pid_t pid = daemon_pid(&control->daemon);

	if (pid)
		printf("Daemon running: pid %d\n", pid);
	else
		puts(setting(control, SETTING_BOOT) ? "Daemon paused" : "Daemon not running");
	printf("Session-dir: %s\n", control->daemon.dir.path);
	if (setting(control, SETTING_EVENTS) && strchr(setting(control, SETTING_EVENTS), '/'))
		TRY(string_vec_add(&events, setting(control, SETTING_EVENTS)));
	else if (setting(control, SETTING_EVENTS))
		TRY(parse_list(setting(control, SETTING_EVENTS), &events));
	for (size_t i = 0; i < events.len; i++)
		printf("Event %zu: %s\n", i, events.data[i]);
	printf("Separate options: %s\nvmlinux file: %s\nImage filter: %s\nCall-graph depth: %s\n",
	       setting(control, SETTING_SEPARATE) ?: "none",
	       setting(control, SETTING_VMLINUX) ?: "none",
	       setting(control, SETTING_IMAGE) ?: "none",
	       setting(control, SETTING_CALLGRAPH) ?: "0");
	if (setting(control, SETTING_XEN))
		printf("Xen file: %s\n", setting(control, SETTING_XEN));
	if (setting(control, SETTING_DOMAINS))
		printf("Passive domains: %s\n", setting(control, SETTING_DOMAINS));
	return NULL;
}

/* A later --shutdown will look in the new folder only. */
static void mention_former_folder(const char *former, const char *next)
{
	AUTO_FREE char *was = realpath(former, NULL);
	AUTO_FREE char *will_be = realpath(next, NULL);

	if (was && (!will_be || strcmp(was, will_be) != 0) && daemon_runs_in(was))
		say("a recorder still runs in %s; give that --session-dir to stop it", was);
}

static struct error *act(struct control *control)
{
	const char *given_dir = control->options.given.values[SETTING_SESSION_DIR];
	uint64_t last;

	TRY(settings_load(&control->settings));
	if (given_dir)
		mention_former_folder(setting(control, SETTING_SESSION_DIR) ?: SYSTEM_SESSION_DIR,
				      given_dir);
	TRY(apply_given(control, 0, SETTING_BOOT));
	TRY(daemon_init(&control->daemon,
			setting(control, SETTING_SESSION_DIR) ?: SYSTEM_SESSION_DIR));
	TRY(load_state(control));
	TRY(set_up(control));
	if (wants(control, ACTION_DUMP) && daemon_pid(&control->daemon))
		TRY(daemon_cut(&control->daemon, &last));
	if (wants(control, ACTION_STOP | ACTION_SHUTDOWN))
		TRY(stop(control));
	if (wants(control, ACTION_SAVE))
		TRY(save_session(control));
	if (wants(control, ACTION_RESET))
		TRY(reset_session(control));
	return wants(control, ACTION_STATUS) ? show_status(control) : NULL;
}

int opcontrol_main(int argc, char **argv)
{
	CLEANUP(control_deinit) struct control control = { .daemon = DAEMON_NONE };
	struct error *error = control_options_parse(argc, argv, &control.options);

	if (error)
		return fail(error, EXIT_USAGE);
	if (wants(&control, ACTION_HELP))
		return fputs(control_help, stdout) < 0;
	if (wants(&control, ACTION_VERSION))
		return compat_print_version(argv[0]);
	if (wants(&control, ACTION_LIST_EVENTS))
		return list_main(1, (char *[]){ (char[]){ "list" }, NULL });
	error = act(&control);
	return error ? fail(error, EXIT_FAILURE) : EXIT_SUCCESS;
}
