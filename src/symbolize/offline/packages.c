/* Which package a file came from, to say which one has its debug information. */
#include <xprof/symbolize/symbolizer.h>

#include <fcntl.h>
#include <glob.h>
#include <spawn.h>
#include <string.h>
#include <sys/wait.h>

#include <xprof/base/io.h>

#include "elf/elf_file.h"

#define DPKG_LISTS "/var/lib/dpkg/info/*.list"
#define RPM "/usr/bin/rpm"
#define LIST_MAX_BYTES (64U << 20)
#define NAME_MAX_BYTES 4096

static bool has_build(const char *path, const char *build_id)
{
	CLEANUP(elf_file_deinit) struct elf_file file = { 0 };
	int fd;
	AUTO_ERROR struct error *error = open_regular(path, &fd);

	if (!error)
		error = elf_file_init(&file, fd);
	return !error && strcmp(build_id_format(&file.build_id).text, build_id) == 0;
}

static bool has_line(const struct buffer *list, const char *line)
{
	size_t size = strlen(line);

	for (size_t from = 0; from < list->len;) {
		const uint8_t *at = memmem(list->data + from, list->len - from, line, size);

		if (!at)
			return false;
		from = (size_t)(at - list->data) + size;
		if ((at == list->data || at[-1] == '\n') && from < list->len && at[size] == '\n')
			return true;
	}
	return false;
}

/* glibc and Python have a -dbg package of their own, in place of the automatic one. */
static void append_debian_name(const char *list_path, struct buffer *out)
{
	const char *name = basename(list_path);
	int size = (int)MIN(strcspn(name, ":"), strlen(name) - strlen(".list"));
	const char *python = name + (strncmp(name, "lib", 3) == 0 ? 3 : 0);

	if (strncmp(python, "python3.", 8) == 0)
		buffer_printf(out, "%.*s-dbg", 8 + (int)strspn(python + 8, "0123456789"), python);
	else
		buffer_printf(out, "%.*s-%s", size, name,
			      size == 5 && strncmp(name, "libc6", 5) == 0 ? "dbg" : "dbgsym");
}

/* Reading every list takes as long as a whole report, and most paths have their package's name. */
static bool is_likely_owner(const char *list_path, const char *path)
{
	const char *name = basename(list_path);

	name += strncmp(name, "lib", 3) == 0 ? 3 : 0;
	return memmem(path, strlen(path), name, strcspn(name, "-:.0123456789"));
}

static bool find_debian_package(const char *path, struct buffer *out)
{
	/* With a merged /usr, a package may know the file by its older path. */
	const char *older = strncmp(path, "/usr/", 5) == 0 ? path + 4 : path;
	AUTO_BUFFER struct buffer list = { 0 };
	bool found = false;
	glob_t lists = { 0 };

	glob(DPKG_LISTS, GLOB_NOSORT, NULL, &lists);
	for (size_t turn = 0; !found && turn < 2 * lists.gl_pathc; turn++) {
		bool first_pass = turn < lists.gl_pathc;
		const char *list_path = lists.gl_pathv[first_pass ? turn : turn - lists.gl_pathc];

		if (is_likely_owner(list_path, path) != first_pass)
			continue;
		list.len = 0;
		error_destroy(read_path(list_path, LIST_MAX_BYTES, &list));
		found = has_line(&list, path) || has_line(&list, older);
		if (found)
			append_debian_name(list_path, out);
	}
	globfree(&lists);
	return found;
}

/* RPM's database has had three formats, so rpm itself is asked. */
static bool find_rpm_package(const char *path, struct buffer *out)
{
	const char *const argv[] = { RPM, "-qf", "--qf", "%{NAME}\n", "--", path, NULL };
	AUTO_BUFFER struct buffer names = { 0 };
	posix_spawn_file_actions_t actions;
	int ends[2], status = 1;
	pid_t pid;

	if (access(RPM, X_OK) < 0 || pipe2(ends, O_CLOEXEC) < 0)
		return false;
	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
	posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);

	bool started = posix_spawn(&pid, RPM, &actions, NULL, (char *const *)argv, environ) == 0;

	posix_spawn_file_actions_destroy(&actions);
	close(ends[1]);
	error_destroy(read_to_end(ends[0], NAME_MAX_BYTES, &names));
	close(ends[0]);
	if (!started || waitpid(pid, &status, 0) < 0 || status != 0 || !names.len)
		return false;

	const char *name = buffer_string(&names);

	buffer_printf(out, "%.*s-debuginfo", (int)strcspn(name, "\n"), name);
	return true;
}

bool find_debug_package(const char *path, const char *build_id, struct buffer *out)
{
	static const char *const trees[] = { "/usr/", "/lib", "/bin/", "/sbin/", "/opt/" };
	bool may_be_packaged = false;

	for (size_t i = 0; i < ARRAY_LEN(trees); i++)
		may_be_packaged |= strncmp(path, trees[i], strlen(trees[i])) == 0;
	return may_be_packaged && has_build(path, build_id) &&
	       (find_debian_package(path, out) || find_rpm_package(path, out));
}
