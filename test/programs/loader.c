/*
 * loader dlopen LIBRARY SECONDS...   runs each in turn, and prints where it lay
 * loader memfd-dlopen LIBRARY SECONDS
 * loader memfd-exec PROGRAM ARGUMENT...
 * loader orphan                      the main thread ends, and another goes on
 */
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include "spin.h"

SPINNER(in_orphan)

static void run_library(const char *path, const char *seconds)
{
	void *library = dlopen(path, RTLD_NOW);

	if (!library)
		exit(1);

	void (*work)(double) = (void (*)(double))dlsym(library, "work");

	printf("%p\n", (void *)work);
	work(strtod(seconds, NULL));
	dlclose(library);
}

static int copy_to_memory(const char *path)
{
	int fd = memfd_create("hidden", 0);

	if (sendfile(fd, open(path, O_RDONLY), NULL, 1 << 30) <= 0)
		exit(1);
	return fd;
}

static void *outlive(void *unused)
{
	spin_for(in_orphan, 60);
	return unused;
}

int main(int argc, char **argv)
{
	char link[32];
	pthread_t thread;

	if (argc == 2) {
		pthread_create(&thread, NULL, outlive, NULL);
		pthread_exit(NULL);
	}
	if (argc < 4)
		return 2;
	if (strcmp(argv[1], "memfd-exec") == 0)
		return fexecve(copy_to_memory(argv[2]), argv + 2, environ);
	if (strcmp(argv[1], "memfd-dlopen") == 0) {
		snprintf(link, sizeof(link), "/proc/self/fd/%d", copy_to_memory(argv[2]));
		argv[2] = link;
	}
	for (int i = 2; i + 1 < argc; i += 2)
		run_library(argv[i], argv[i + 1]);
	return 0;
}
