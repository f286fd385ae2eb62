/*
 * waits SECONDS MODE: waits in known ways, and prints the nanoseconds that it spent in each.
 *   kinds   in turn on a timer, a lock, a pipe and a socket
 *   storm   two threads pass a byte back and forth, between short and long sleeps
 *   stuck   for a lock, until it is killed
 */
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

#define MS 1000

/*
 * The time that a call took, less the CPU time that it used; and the whole of it. Linux counts part
 * of a switch as CPU time, so a wait lies between the two. That shows only in very short ones.
 */
#define WAIT_IN(name, call)                                                                      \
	static int64_t name##_ns, name##_whole_ns;                                               \
	__attribute__((noinline)) static void name(void)                                         \
	{                                                                                        \
		const int64_t used = now(CLOCK_THREAD_CPUTIME_ID), began = now(CLOCK_MONOTONIC); \
		if ((call) < 0)                                                                  \
			abort();                                                                 \
		const int64_t took = now(CLOCK_MONOTONIC) - began;                               \
		name##_whole_ns += took;                                                         \
		name##_ns += took - (now(CLOCK_THREAD_CPUTIME_ID) - used);                       \
	}
#define PRINT(name) \
	printf(#name " %ld\nwhole_" #name " %ld\n", (long)name##_ns, (long)name##_whole_ns)

static int there[2], back[2], sockets[2];
static sem_t lock;
static char byte;

static int64_t now(clockid_t clock)
{
	struct timespec time;

	clock_gettime(clock, &time);
	return time.tv_sec * INT64_C(1000000000) + time.tv_nsec;
}

WAIT_IN(on_timer, usleep(40 * MS))
WAIT_IN(on_short_timer, usleep(MS))
WAIT_IN(on_lock, sem_wait(&lock))
WAIT_IN(on_pipe, read(back[0], &byte, 1))
WAIT_IN(on_socket, recv(sockets[0], &byte, 1, 0))

static void pass(int fd)
{
	if (write(fd, "", 1) < 0)
		abort();
}

static void *answer(void *mode)
{
	char got;

	pthread_setname_np(pthread_self(), "other");
	while (read(there[0], &got, 1) > 0) {
		if (strcmp(mode, "kinds") == 0) {
			usleep(30 * MS);
			sem_post(&lock);
			usleep(20 * MS);
		}
		/* A wait must be well longer than a switch, for its length to be beyond doubt. */
		for (int64_t end = now(CLOCK_MONOTONIC) + 50000; now(CLOCK_MONOTONIC) < end;)
			continue;
		pass(back[1]);
		if (strcmp(mode, "kinds") == 0) {
			usleep(10 * MS);
			pass(sockets[1]);
		}
	}
	return NULL;
}

static void kinds(void)
{
	on_timer();
	pass(there[1]);
	on_lock();
	on_pipe();
	on_socket();
}

static void storm(void)
{
	for (int round = 0; round < 20; round++) {
		for (int i = 0; i < 50; i++) {
			pass(there[1]);
			on_pipe();
		}
		on_short_timer();
	}
	on_timer();
}

int main(int argc, char **argv)
{
	const int64_t end = now(CLOCK_MONOTONIC) + (int64_t)(strtod(argv[1], NULL) * 1e9);
	struct rusage usage;
	pthread_t thread;

	if (argc != 3 || pipe(there) || pipe(back) || socketpair(AF_UNIX, SOCK_STREAM, 0, sockets))
		return 2;
	sem_init(&lock, 0, 0);
	/* Its own timing would count as waiting the time for which it is preempted. */
	sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){ .sched_priority = 1 });
	if (strcmp(argv[2], "stuck") == 0) {
		alarm((unsigned int)strtol(argv[1], NULL, 10));
		on_lock();
	}
	pthread_create(&thread, NULL, answer, argv[2]);
	while (now(CLOCK_MONOTONIC) < end)
		(strcmp(argv[2], "kinds") == 0 ? kinds : storm)();
	getrusage(RUSAGE_SELF, &usage);
	printf("switches %ld\n", usage.ru_nvcsw);
	PRINT(on_timer);
	PRINT(on_short_timer);
	PRINT(on_lock);
	PRINT(on_pipe);
	PRINT(on_socket);
	return 0;
}
