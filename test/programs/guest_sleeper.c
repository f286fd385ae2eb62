/*
 * Usage: guest_sleeper IDLERS. Its first thread sleeps for 50, 30 and 20 percent of its time on a
 * timer, a lock and a socket, for ever. It prints the times that it measured, in microseconds,
 * every second. The idlers are threads that never wake, and the first thread's waker is started
 * in their midst.
 */
#include <pthread.h>
#include <semaphore.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

#define IDLER_STACK_BYTES 16384

static sem_t lock;
static int sockets[2];
static unsigned int unit;

static double now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return (double)time.tv_sec * 1e6 + (double)time.tv_nsec / 1e3;
}

__attribute__((noinline)) static void wait_for_timer(void)
{
	usleep(5 * unit);
}

__attribute__((noinline)) static void wait_for_lock(void)
{
	sem_wait(&lock);
}

__attribute__((noinline)) static void wait_for_socket(void)
{
	recv(sockets[0], &(char){ 0 }, 1, 0);
}

/* It is told to begin once the timer is over. */
static void *wake(void *unused)
{
	pthread_setname_np(pthread_self(), "waker");
	while (recv(sockets[1], &(char){ 0 }, 1, 0) > 0) {
		usleep(3 * unit);
		sem_post(&lock);
		usleep(2 * unit);
		send(sockets[1], "", 1, 0);
	}
	return unused;
}

static void *idle(void *unused)
{
	pause();
	return unused;
}

static bool start_idlers(long count)
{
	pthread_attr_t small;
	pthread_t thread;

	pthread_attr_init(&small);
	pthread_attr_setstacksize(&small, IDLER_STACK_BYTES);
	pthread_attr_setguardsize(&small, 0);
	while (count-- > 0)
		if (pthread_create(&thread, &small, idle, NULL))
			return false;
	return true;
}

int main(int argc, char **argv)
{
	void (*const waits[])(void) = { wait_for_timer, wait_for_lock, wait_for_socket };
	double times[3] = { 0 }, printed = 0;
	pthread_t thread;

	if (argc != 2 || sem_init(&lock, 0, 0) || socketpair(AF_UNIX, SOCK_STREAM, 0, sockets))
		return 1;

	const long idlers = strtol(argv[1], NULL, 10);

	if (!start_idlers(idlers / 2) || pthread_create(&thread, NULL, wake, NULL) ||
	    !start_idlers(idlers - idlers / 2))
		return 1;
	for (unsigned int round = 0;; round++) {
		unit = 5000 + round * 7919 % 5000;
		for (int i = 0; i < 3; i++) {
			if (waits[i] == wait_for_lock)
				send(sockets[0], "", 1, 0);

			const double began = now();

			waits[i]();
			times[i] += now() - began;
		}
		if (now() > printed + 1e6) {
			printed = now();
			printf("slept %.0f %.0f %.0f\n", times[0], times[1], times[2]);
			fflush(stdout);
		}
	}
}
