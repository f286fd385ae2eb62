/* Forks the profiled command, which waits on a socket until it may exec. */
#include <xprof/collector/collector.h>

#include <errno.h>
#include <sys/socket.h>
#include <sys/wait.h>

#define STATUS_NOT_EXECUTABLE 126
#define STATUS_NOT_FOUND 127

static _Noreturn void wait_and_exec(int gate, char *const *argv)
{
	char go;

	if (!privileges_disown() && TEMP_FAILURE_RETRY(read(gate, &go, 1)) == 1) {
		execvp(argv[0], argv);

		int errnum = errno;

		send(gate, &errnum, sizeof(errnum), MSG_NOSIGNAL);
	}
	_exit(STATUS_NOT_FOUND);
}

struct error *command_fork(struct command *command, char *const *argv)
{
	int ends[2];

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
		return error_system(errno, "cannot start %s", argv[0]);

	AUTO_CLOSE int ours = ends[0];
	AUTO_CLOSE int theirs = ends[1];
	pid_t pid = fork();

	if (pid < 0)
		return error_system(errno, "cannot start %s", argv[0]);
	if (pid == 0) {
		close(ours);
		wait_and_exec(theirs, argv);
	}
	*command = (struct command){ .pid = pid, .name = argv[0], .gate = take_fd(&ours) };
	return NULL;
}

struct error *command_start(struct command *command)
{
	AUTO_CLOSE int gate = take_fd(&command->gate);
	int errnum;

	command->running = true;
	send(gate, "", 1, MSG_NOSIGNAL);

	/* A successful exec closes the other end without a word. */
	if (TEMP_FAILURE_RETRY(read(gate, &errnum, sizeof(errnum))) != sizeof(errnum))
		return NULL;
	command_reap(command, true);
	command->status =
		errnum == ENOENT || errnum == ENOTDIR ? STATUS_NOT_FOUND : STATUS_NOT_EXECUTABLE;
	return error_advise(error_system(errnum, "cannot run %s", command->name),
			    command->status == STATUS_NOT_FOUND ? "check its name and PATH"
								: "check its mode and format");
}

void command_reap(struct command *command, bool wait)
{
	int status;

	if (!command->running ||
	    TEMP_FAILURE_RETRY(waitpid(command->pid, &status, wait ? 0 : WNOHANG)) <= 0)
		return;
	command->running = false;
	command->status =
		WIFSIGNALED(status) ? STATUS_SIGNALLED + WTERMSIG(status) : WEXITSTATUS(status);
}

void command_deinit(struct command *command)
{
	if (!command->pid || command->gate < 0)
		return;
	kill(command->pid, SIGKILL);
	close_fd(&command->gate);
	waitpid(command->pid, NULL, 0);
}
