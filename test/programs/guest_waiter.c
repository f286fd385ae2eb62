/*
 * Usage: guest_waiter lock|network|idle. For ever: four threads take turns to sleep with a mutex
 * held; or one asks a slow server over TCP; or they wait as those of a server without work do.
 */
#include <arpa/inet.h>
#include <pthread.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t work = PTHREAD_COND_INITIALIZER;
static struct sockaddr_in address = { .sin_family = AF_INET };
static int listener;

__attribute__((noinline)) static void *update_ledger(void *unused)
{
	while (pthread_mutex_lock(&mutex) == 0) {
		usleep(40000);
		pthread_mutex_unlock(&mutex);
		usleep(1000);
	}
	return unused;
}

__attribute__((noinline)) static void *await_work(void *unused)
{
	pthread_mutex_t own = PTHREAD_MUTEX_INITIALIZER;
	struct timespec until;

	pthread_mutex_lock(&own);
	while (clock_gettime(CLOCK_REALTIME, &until) == 0) {
		until.tv_nsec += 100000000;
		until.tv_sec += until.tv_nsec / 1000000000;
		until.tv_nsec %= 1000000000;
		pthread_cond_timedwait(&work, &own, &until);
	}
	return unused;
}

static void *answer_slowly(void *unused)
{
	const int client = accept(listener, NULL, NULL);

	while (usleep(80000) == 0 && send(client, "", 1, 0) == 1)
		continue;
	return unused;
}

__attribute__((noinline)) static void await_answers(void)
{
	const int server = socket(AF_INET, SOCK_STREAM, 0);
	socklen_t size = sizeof(address);
	pthread_t thread;

	address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
	listener = socket(AF_INET, SOCK_STREAM, 0);
	if (bind(listener, (struct sockaddr *)&address, size) || listen(listener, 1) ||
	    getsockname(listener, (struct sockaddr *)&address, &size) ||
	    connect(server, (struct sockaddr *)&address, size) ||
	    pthread_create(&thread, NULL, answer_slowly, NULL))
		return;
	while (recv(server, &(char){ 0 }, 1, 0) == 1)
		continue;
}

int main(int argc, char **argv)
{
	pthread_t thread;

	if (argc == 2 && strcmp(argv[1], "network") == 0)
		await_answers();
	if (argc != 2 || strcmp(argv[1], "network") == 0)
		return 1;
	for (int i = 0; i < 4; i++)
		if (pthread_create(&thread, NULL,
				   strcmp(argv[1], "lock") == 0 ? update_ledger : await_work, NULL))
			return 1;
	return pthread_join(thread, NULL);
}
