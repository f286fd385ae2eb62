/* What the resolver's confinement refuses, tried from inside it. */
#include <errno.h>
#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <xprof/collector/collector.h>

#include "testing.h"

/* The number of the first thing that was not as it should be, or 0. */
static int try_things(int open_fd)
{
	char *const argv[] = { NULL };
	char byte;

	if (sandbox_enter())
		return 1;
	if (open("/dev/null", O_WRONLY) >= 0 || errno != EPERM)
		return 2;
	if (open("/dev/null", O_RDONLY) >= 0 || errno != EPERM)
		return 3;
	if (socket(AF_UNIX, SOCK_DGRAM, 0) >= 0 || errno != EPERM)
		return 4;
	if (syscall(SYS_execve, "/bin/false", argv, argv) >= 0 || errno != EPERM)
		return 5;
	if (syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0) >= 0 || errno != EPERM)
		return 6;
	if (kill(getpid(), 0) >= 0 || errno != EPERM)
		return 7;
	if (ioctl(open_fd, FIOCLEX) >= 0 || errno != EPERM)
		return 8;
	return read(open_fd, &byte, 1) == 1 ? 0 : 9;
}

static void it_cannot_open_run_or_connect(void **state UNUSED)
{
	skip_if(is_emulated(), "qemu-user has no seccomp");

	AUTO_CLOSE int fd = open("/dev/zero", O_RDONLY);
	pid_t child = fork();
	int status = -1;

	if (child == 0)
		syscall(SYS_exit_group, try_things(fd));
	assert_int_equal(waitpid(child, &status, 0), child);
	assert_int_equal(status, 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = { cmocka_unit_test(it_cannot_open_run_or_connect) };

	return cmocka_run_group_tests(tests, NULL, NULL);
}
