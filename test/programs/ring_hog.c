/* ring_hog PAGES: locks all of this user's allowance for perf's rings but that much for each CPU.
 */
#include <linux/perf_event.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#define RING_BYTES ((size_t)2 * 4096)
#define MOST_RINGS 65536

int main(int argc, char **argv)
{
	struct perf_event_attr attr = { .type = PERF_TYPE_SOFTWARE,
					.size = sizeof(attr),
					.config = PERF_COUNT_SW_DUMMY,
					.exclude_kernel = 1 };
	long spared = argc > 1 ? strtol(argv[1], NULL, 10) / 2 * sysconf(_SC_NPROCESSORS_ONLN) : 0;
	static void *rings[MOST_RINGS];
	long count = 0;

	setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){ 0, 0 });
	for (; count < MOST_RINGS; count++) {
		int fd = (int)syscall(SYS_perf_event_open, &attr, 0, -1, -1, 0);

		rings[count] = mmap(NULL, RING_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
		close(fd);
		if (rings[count] == MAP_FAILED)
			break;
	}
	if (count == MOST_RINGS || count < spared)
		return 1;
	while (spared--)
		munmap(rings[--count], RING_BYTES);
	puts("ready");
	fflush(stdout);
	return getchar() != EOF;
}
