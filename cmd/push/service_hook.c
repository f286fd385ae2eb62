/* Makes the service ship its segments with xprof push, and refuses what could never work. */
#include "service_hook.h"

#include <errno.h>
#include <stdio.h>
#include <sys/stat.h>

#include <xprof/stream/command_line.h>
#include <xprof/stream/hook_command.h>

#include "cmd.h"
#include "credentials.h"

static bool is_cut_off_by_unit(void)
{
	struct stat ours, managers;
	char path[32];

	snprintf(path, sizeof(path), "/proc/%d/ns/net", getppid());
	return getenv("NOTIFY_SOCKET") && stat("/proc/self/ns/net", &ours) == 0 &&
	       stat(path, &managers) == 0 && ours.st_ino != managers.st_ino;
}

static struct error *add_push(const struct push_settings *settings, enum store_kind kind,
			      struct buffer *hook)
{
	const char *option = kind == STORE_PARCA ? "--parca" : "--pyroscope";
	struct push_target target = { .kind = kind,
				      .url = kind == STORE_PARCA ? settings->parca
								 : settings->pyroscope };
	AUTO_BUFFER struct buffer secrets = { 0 };

	if (!*target.url)
		return NULL;
	if (*settings->credentials)
		TRY(credentials_read(settings->credentials, &secrets, &target.access));
	TRY(in_option(option + 2, push_target_check(&target)));
	if (is_cut_off_by_unit())
		return error_new("%s: the unit has no network; allow one as xprof-service(1) says",
				 option + 2);

	AUTO_FREE char *program = realpath("/proc/self/exe", NULL);

	if (!program)
		return error_system(errno, "cannot find xprof's own file");
	buffer_printf(hook, "%s", hook->len ? " || exit;" : "");
	command_line_append(hook, program);
	buffer_printf(hook, " push %s", option);
	command_line_append(hook, target.url);
	if (*settings->credentials) {
		buffer_printf(hook, " --credentials");
		command_line_append(hook, settings->credentials);
	}
	buffer_printf(hook, " \"$1\"");
	return NULL;
}

struct error *push_settings_to_hook(const struct push_settings *settings, struct buffer *hook)
{
	TRY(add_push(settings, STORE_PYROSCOPE, hook));
	TRY(add_push(settings, STORE_PARCA, hook));
	if (!hook->len && *settings->credentials)
		return error_new("push-credentials goes with pyroscope or parca");
	if (*settings->on_rotate && hook->len) {
		buffer_printf(hook, " || exit; ");
		hook_command_append(hook, settings->on_rotate);
	} else {
		buffer_printf(hook, "%s", settings->on_rotate);
	}
	TRY_ALLOC(!hook->failed);
	return NULL;
}
