/* threads COUNT [PAGES]: that many threads, which each touch 50 pages once a line has been read. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

static size_t page_count = 50;
static pthread_barrier_t start;

__attribute__((noinline)) static void *touch_pages(void *pages)
{
	pthread_barrier_wait(&start);
	for (size_t i = 0; i < page_count; i++)
		((volatile char *)pages)[i * 4096] = 1;
	return NULL;
}

int main(int argc, char **argv)
{
	if (argc > 2)
		page_count = strtoul(argv[2], NULL, 10);

	size_t count = argc > 1 ? strtoul(argv[1], NULL, 10) : 1;
	size_t size = count * page_count * 4096;
	char *pages = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	pthread_t thread;

	madvise(pages, size, MADV_NOHUGEPAGE);
	pthread_barrier_init(&start, NULL, (unsigned int)count + 1);
	for (size_t i = 0; i < count; i++)
		if (pthread_create(&thread, NULL, touch_pages, pages + i * page_count * 4096))
			return 1;
	puts("ready");
	fflush(stdout);
	getchar();
	pthread_barrier_wait(&start);
	pthread_exit(NULL);
}
