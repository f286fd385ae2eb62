/* stubs labs|indirect|clock SECONDS: calls something so small that the way to it shows. */
#include "spin.h"

static volatile long sink;

static long identity(long value)
{
	return value;
}

static long (*choose(void))(long)
{
	return identity;
}

long indirect(long value) __attribute__((ifunc("choose")));

int main(int argc, char **argv)
{
	struct timespec now;

	while (argc == 3 && thread_seconds() < strtod(argv[2], NULL)) {
		for (long i = 0; argv[1][0] == 'l' && i < 1000000; i++)
			sink = labs(i);
		for (long i = 0; argv[1][0] == 'i' && i < 1000000; i++)
			sink = indirect(i);
		for (long i = 0; argv[1][0] == 'c' && i < 100000; i++)
			clock_gettime(CLOCK_MONOTONIC, &now);
	}
	return 0;
}
