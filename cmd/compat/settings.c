/* Reads and writes opcontrol's settings and state. */
#include "settings.h"

#include <errno.h>
#include <fcntl.h>
#include <pwd.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include <xprof/base/io.h>

#include "settings_text.h"

#define FOLDER ".oprofile"
#define FILE_NAME "xprofrc" /* not daemonrc, which a real OProfile runs as a script */
#define SETTINGS_MAX_BYTES (1 << 20)

static const char *const names[SETTING_COUNT] = {
	[SETTING_SESSION_DIR] = "session-dir",
	[SETTING_EVENTS] = "event",
	[SETTING_SEPARATE] = "separate",
	[SETTING_CALLGRAPH] = "callgraph",
	[SETTING_IMAGE] = "image",
	[SETTING_VMLINUX] = "vmlinux",
	[SETTING_XEN] = "xen",
	[SETTING_BOOT] = "boot",
	[SETTING_RUNNING] = "running",
	[SETTING_DOMAINS] = "passive-domains",
	[SETTING_DOMAIN_IMAGES] = "passive-images",
};

void settings_deinit(struct settings *settings)
{
	for (size_t i = 0; i < SETTING_COUNT; i++)
		free(TAKE(settings->values[i]));
}

/* Such a list would match nothing, and so discard every sample. */
static bool has_paths_without_comma(const char *list)
{
	for (const char *at = list; *at; at++)
		if (!strchr(", \t", *at) && strspn(at + 1, " \t") &&
		    at[1 + strspn(at + 1, " \t")] == '/')
			return true;
	return false;
}

struct error *settings_set(struct settings *settings, enum setting setting, const char *value)
{
	char *copy = NULL;

	if (value && (strpbrk(value, "\r\n") || (strchr(value, '"') && strchr(value, '\''))))
		return error_new(
			"--%s: a line break, or both kinds of quote, cannot be part of a setting",
			names[setting]);
	if (value && *value == '~')
		return error_new("--%s: '%s' is not expanded; give the whole path", names[setting],
				 value);
	if (value && setting == SETTING_IMAGE && has_paths_without_comma(value))
		return error_new("--image: '%s' may be one path or more; put commas between them",
				 value);
	if (value && *value)
		TRY_ALLOC(copy = strdup(value));
	free(settings->values[setting]);
	settings->values[setting] = copy;
	return NULL;
}

struct error *settings_read(struct settings *settings, int fd, const char *path, enum setting first,
			    enum setting end)
{
	AUTO_BUFFER struct buffer text = { 0 };
	char *values[SETTING_COUNT] = { 0 };
	struct error *error = read_to_end(fd, SETTINGS_MAX_BYTES, &text);

	if (error)
		return error_wrap(error, "%s", path);
	TRY(settings_text_parse(&text, path, names + first, end - first, values + first));
	for (enum setting setting = first; setting < end; setting++)
		if (values[setting])
			TRY(settings_set(
				settings, setting,
				value_without_quotes(value_without_comment(values[setting]))));
	return NULL;
}

/* What a value needs around it to be read back as it is. */
static const char *quote_for(const char *value)
{
	if (!strpbrk(value, "#\"'") && !strchr(" \t", *value) &&
	    !strchr(" \t", value[strlen(value) - 1]))
		return "";
	return strchr(value, '"') ? "'" : "\"";
}

struct error *settings_write(const struct settings *settings, int fd, enum setting first,
			     enum setting end)
{
	AUTO_BUFFER struct buffer text = { 0 };

	for (enum setting setting = first; setting < end; setting++) {
		const char *value = settings->values[setting];

		if (value)
			buffer_printf(&text, "%s=%s%s%s\n", names[setting], quote_for(value), value,
				      quote_for(value));
	}
	TRY_ALLOC(!text.failed);
	if (lseek(fd, 0, SEEK_SET) < 0 || ftruncate(fd, (off_t)text.len) < 0)
		return error_system(errno, "cannot write");
	return write_all(fd, text.data, text.len);
}

struct error *open_own(int folder, const char *name, int flags, int *fd)
{
	struct stat status;

	*fd = openat(folder, name, flags | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC, 0600);
	if (*fd < 0 || fstat(*fd, &status) < 0)
		return error_system(errno, "cannot open %s", name);
	if (!S_ISREG(status.st_mode) || status.st_uid != geteuid() || status.st_nlink != 1 ||
	    status.st_mode & (S_IWGRP | S_IWOTH))
		return error_new("%s is not a file of this user's alone; remove it", name);
	return NULL;
}

/* Not by getpwuid, whose name services a static program cannot load. */
static const char *home_in_passwd(void)
{
	FILE *users = fopen("/etc/passwd", "re");
	const struct passwd *user;

	if (!users)
		return NULL;
	while ((user = fgetpwent(users)) && user->pw_uid != geteuid())
		continue;
	fclose(users);
	return user ? user->pw_dir : NULL;
}

/* Under sudo, HOME may be someone else's. */
static struct error *find_folder(struct buffer *path)
{
	const char *home = getenv("HOME");
	struct stat status;

	if (!home || stat(home, &status) < 0 || status.st_uid != geteuid())
		home = home_in_passwd();
	if (!home)
		return error_new("there is no home folder for the settings; set HOME");
	buffer_printf(path, "%s/" FOLDER, home);
	return NULL;
}

struct error *settings_load(struct settings *settings)
{
	AUTO_BUFFER struct buffer path = { 0 };
	AUTO_CLOSE int fd = -1;

	TRY(find_folder(&path));
	buffer_printf(&path, "/" FILE_NAME);

	AUTO_ERROR struct error *error = open_own(AT_FDCWD, buffer_string(&path), O_RDONLY, &fd);

	if (error)
		return error->errnum == ENOENT ? NULL : TAKE(error);
	return settings_read(settings, fd, buffer_string(&path), 0, SETTING_BOOT);
}

struct error *settings_save(const struct settings *settings)
{
	AUTO_BUFFER struct buffer path = { 0 };
	AUTO_BUFFER struct buffer draft = { 0 };

	TRY(find_folder(&path));
	if (mkdir(buffer_string(&path), 0700) < 0 && errno != EEXIST)
		return error_system(errno, "cannot create %s", buffer_string(&path));
	buffer_printf(&path, "/" FILE_NAME);
	buffer_printf(&draft, "%s.XXXXXX", buffer_string(&path));
	TRY_ALLOC(*buffer_string(&draft));

	AUTO_CLOSE int fd = mkostemp((char *)draft.data, O_CLOEXEC);

	if (fd < 0)
		return error_system(errno, "cannot save the settings in %s", buffer_string(&path));

	struct error *error = settings_write(settings, fd, 0, SETTING_BOOT);

	if (!error && rename(buffer_string(&draft), buffer_string(&path)) < 0)
		error = error_system(errno, "cannot replace it");
	if (!error)
		return NULL;
	unlink(buffer_string(&draft));
	return error_wrap(error, "%s", buffer_string(&path));
}
