/* What opcontrol remembers, as lines of NAME=VALUE. */
#pragma once

#include <xprof/base/error.h>

enum setting {
	/* These persist, in the user's home. */
	SETTING_SESSION_DIR,
	SETTING_EVENTS,
	SETTING_SEPARATE,
	SETTING_CALLGRAPH,
	SETTING_IMAGE,
	SETTING_VMLINUX,
	SETTING_XEN,

	/* These last from --start-daemon to --shutdown, in the session folder. */
	SETTING_BOOT, /* the boot in which that was */
	SETTING_RUNNING,
	SETTING_DOMAINS,
	SETTING_DOMAIN_IMAGES,
	SETTING_COUNT,
};

/* All zeroes has none set. */
struct settings {
	char *values[SETTING_COUNT];
};

void settings_deinit(struct settings *settings);

/* NULL or "" unsets it. */
MUST_CHECK struct error *settings_set(struct settings *settings, enum setting setting,
				      const char *value);

/* For the settings from first up to end. */
MUST_CHECK struct error *settings_read(struct settings *settings, int fd, const char *path,
				       enum setting first, enum setting end);
MUST_CHECK struct error *settings_write(const struct settings *settings, int fd, enum setting first,
					enum setting end);

/* The persistent ones. A missing file sets none. */
MUST_CHECK struct error *settings_load(struct settings *settings);
MUST_CHECK struct error *settings_save(const struct settings *settings);

/* Opens a regular file that is the user's alone, and that no link leads to. */
MUST_CHECK struct error *open_own(int folder, const char *name, int flags, int *fd);
