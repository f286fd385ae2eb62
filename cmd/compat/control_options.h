/* The command line of opcontrol. */
#pragma once

#include "settings.h"

/* In the order in which they are carried out, however they were typed. */
enum action {
	ACTION_HELP = 1 << 0,
	ACTION_VERSION = 1 << 1,
	ACTION_LIST_EVENTS = 1 << 2,
	ACTION_INIT = 1 << 3,
	ACTION_SETUP = 1 << 4,
	ACTION_START_DAEMON = 1 << 5,
	ACTION_START = 1 << 6,
	ACTION_DUMP = 1 << 7,
	ACTION_STOP = 1 << 8,
	ACTION_SHUTDOWN = 1 << 9,
	ACTION_SAVE = 1 << 10,
	ACTION_RESET = 1 << 11,
	ACTION_STATUS = 1 << 12,
};

struct control_options {
	unsigned int actions;
	const char *save_as;
	bool is_verbose;
	struct settings given;
	bool is_given[SETTING_COUNT]; /* perhaps as nothing, which unsets it */
};

/* Says what has no effect any more. Call settings_deinit on what was given, either way. */
MUST_CHECK struct error *control_options_parse(int argc, char **argv,
					       struct control_options *options);

extern const char control_help[];
