/* Spins in three functions whose shares follow from their counts of one and the same step. */
#include "workload.h"

#include <errno.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#define CPU_TIME (2500 * NS_PER_MS)
#define OWN_FRAME __attribute__((noinline, aligned(64)))

/* Each step waits for a multiplication. The name in the comment keeps the three from merging. */
#define SPINNER(name)                                                      \
	OWN_FRAME void name(uint64_t steps)                                \
	{                                                                  \
		for (uint64_t value = steps; steps; steps--) {             \
			value *= value;                                    \
			__asm__ volatile("/* " #name " */" : "+r"(value)); \
		}                                                          \
	}

SPINNER(self_test_60)
SPINNER(self_test_30)
SPINNER(self_test_10)

OWN_FRAME void self_test_round(uint64_t unit)
{
	self_test_60(6 * unit);
	self_test_30(3 * unit);
	self_test_10(unit);
	__asm__ volatile(""); /* a tail call would drop this frame */
}

OWN_FRAME void self_test_loop(void)
{
	/* Rounds of changing length cannot keep step with a timer. */
	for (uint64_t round = 0; round % 64 || clock_ns(CLOCK_THREAD_CPUTIME_ID) < CPU_TIME;
	     round++)
		self_test_round(20000 + round * 7919 % 20000);
	_exit(EXIT_SUCCESS);
}

struct error *workload_start(pid_t *pid)
{
	const pid_t parent = getpid();

	/* File capabilities, though given up by now, have made this process one not to sample. */
	prctl(PR_SET_DUMPABLE, 1);
	*pid = fork();
	if (*pid)
		return *pid < 0 ? error_system(errno, "cannot start the workload") : NULL;
	if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || getppid() != parent)
		_exit(EXIT_FAILURE);
	self_test_loop();
}

void workload_stop(pid_t *pid)
{
	if (*pid > 0 && kill(*pid, SIGKILL) == 0)
		waitpid(*pid, NULL, 0);
	*pid = 0;
}
