/* The pager, styles and the progress line of the reporting commands. */
#include "terminal.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/wait.h>

#define PROGRESS_DELAY NS_PER_S
#define PROGRESS_INTERVAL (200 * NS_PER_MS)
#define SHELL_CANNOT_RUN 126 /* and 127 */

static uint64_t next_progress;
static bool shows_progress;

bool terminal_is_dumb(void)
{
	return strcmp(getenv("TERM") ?: "dumb", "dumb") == 0;
}

size_t terminal_columns(void)
{
	struct winsize size;

	return ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 ? size.ws_col : 0;
}

bool terminal_takes_styles(void)
{
	return !terminal_is_dumb() && !*(getenv("NO_COLOR") ?: "");
}

FILE *pager_open(void)
{
	const char *command =
		getenv("PAGER") ?: "command -v less >/dev/null && exec less; exec cat";

	/* With capabilities from its file, xprof must not run what the environment names. */
	if (!*command || terminal_is_dumb() || !secure_getenv("TERM"))
		return NULL;

	/* Quit if it fits the screen, show bold, and leave the text there. */
	setenv("LESS", "FRX", false);

	FILE *pager = popen(command, "we"); /* NOLINT(cert-env33-c): PAGER is a shell command */

	if (pager) {
		signal(SIGPIPE, SIG_IGN);
		signal(SIGINT, SIG_IGN);
	}
	return pager;
}

struct error *pager_close(FILE *pager, struct error *error)
{
	int status = pclose(pager);

	if (error && error->errnum == EPIPE)
		error_destroy(TAKE(error));
	if (!error && WIFEXITED(status) && WEXITSTATUS(status) >= SHELL_CANNOT_RUN)
		return error_new("the pager could not be run; change PAGER, or use --no-pager");
	return error;
}

void progress_show(uint64_t samples_read)
{
	uint64_t now = monotonic_ns();

	if (!next_progress)
		next_progress = isatty(STDERR_FILENO) && !terminal_is_dumb() ? now + PROGRESS_DELAY
									     : UINT64_MAX;
	if (now < next_progress)
		return;
	fprintf(stderr, "\r\033[Kxprof: read %.1f million samples", (double)samples_read / 1e6);
	next_progress = now + PROGRESS_INTERVAL;
	shows_progress = true;
}

void progress_end(void)
{
	if (shows_progress)
		fputs("\r\033[K", stderr);
	shows_progress = false;
}
