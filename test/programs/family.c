/* family SECONDS [COMMAND...]: spins in a thread, a child and the parent, then runs the command. */
#include <pthread.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "spin.h"

SPINNER(in_parent)
SPINNER(in_thread)
SPINNER(in_child)

static void *run_thread(void *seconds)
{
	pthread_setname_np(pthread_self(), "worker");
	printf("%d\n", gettid());
	fflush(stdout);
	spin_for(in_thread, *(const double *)seconds);
	return NULL;
}

int main(int argc, char **argv)
{
	double seconds = strtod(argv[1], NULL);
	pthread_t thread;

	if (fork() == 0) {
		spin_for(in_child, seconds);
		return 0;
	}
	pthread_create(&thread, NULL, run_thread, &seconds);
	spin_for(in_parent, seconds);
	pthread_join(thread, NULL);
	wait(NULL);
	return argc > 2 ? execv(argv[2], argv + 2) : 0;
}
