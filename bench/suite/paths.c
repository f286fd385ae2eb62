/*
 * paths THREADS seconds|rounds AMOUNT: each thread walks call paths through generated functions,
 * for that much CPU time or that many rounds. Paths are drawn independently, so they share almost
 * no callers, and the nth is walked about 1/n as often as the first.
 */
#include <math.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "paths.h"

#define PATHS 20000
#define DEPTH_MIN 10
#define DEPTH_MAX 40
#define THREADS_MAX 1024
#define WALKS_PER_ROUND 1000

static uint16_t paths[PATHS][DEPTH_MAX + 1];
static int counts_seconds;
static double amount;

static double draw(uint64_t *state)
{
	*state = *state * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
	return (double)(*state >> 11) / (double)(UINT64_C(1) << 53);
}

static double cpu_seconds(void)
{
	struct timespec time;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
	return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static void *walk(void *seed)
{
	uint64_t state = (uintptr_t)seed, sum = 0;

	for (int round = 0; (counts_seconds ? cpu_seconds() : round) < amount; round++) {
		for (int i = 0; i < WALKS_PER_ROUND; i++) {
			const uint16_t *path = paths[(int)pow(PATHS + 1, draw(&state)) - 1];

			sum = functions[*path](path + 1, sum);
		}
	}
	return (void *)(uintptr_t)sum;
}

int main(int argc, char **argv)
{
	long count = argc == 4 ? strtol(argv[1], NULL, 10) : 0;
	pthread_t threads[THREADS_MAX];
	uint64_t state = 1;

	if (count < 1 || count > THREADS_MAX)
		return 2;
	counts_seconds = strcmp(argv[2], "seconds") == 0;
	amount = strtod(argv[3], NULL);
	for (int i = 0; i < PATHS; i++) {
		int depth = DEPTH_MIN + (int)(draw(&state) * (DEPTH_MAX - DEPTH_MIN + 1));

		paths[i][depth] = PATH_END;
		while (depth--)
			paths[i][depth] = (uint16_t)(draw(&state) * function_count);
	}
	for (long i = 0; i < count; i++)
		if (pthread_create(&threads[i], NULL, walk, (void *)(i + 2)))
			return 1;
	for (long i = 0; i < count; i++)
		pthread_join(threads[i], NULL);
	return 0;
}
