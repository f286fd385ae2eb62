/*
 * brood COUNT MICROSECONDS: once its input has ended, runs that many children in turn, each busy
 * for that long. Prints their CPU time and its own since then, in nanoseconds.
 */
#include <stdio.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "spin.h"

SPINNER(in_short_child)

static long used_ns(int who)
{
	struct rusage usage;

	getrusage(who, &usage);
	return (usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) * 1000000000L +
	       (usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) * 1000L;
}

int main(int argc, char **argv)
{
	if (argc != 3)
		return 2;
	while (getchar() != EOF)
		continue;

	long before = used_ns(RUSAGE_SELF);

	for (long left = strtol(argv[1], NULL, 10); left > 0; left--) {
		if (fork() == 0) {
			while (thread_seconds() < strtod(argv[2], NULL) / 1e6)
				in_short_child(20000);
			_exit(0);
		}
		wait(NULL);
	}
	printf("%ld\n", used_ns(RUSAGE_CHILDREN) + used_ns(RUSAGE_SELF) - before);
	return 0;
}
