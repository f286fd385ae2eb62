/*
 * Measures all of a dom0 of one vCPU. usage: dom0_meter SECONDS [TRACEPOINT-ID]...
 * At the start and after each second it prints a line: the clock, dom0's CPU time by Xen's count,
 * the counts of xen_counts.h, and those of the tracepoints.
 */
#include <xenctrl.h>

#include <err.h>
#include <inttypes.h>
#include <linux/perf_event.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <time.h>

#include "xen_counts.h"

#define MAX_TRACEPOINTS 4

static int count_tracepoint(const char *id)
{
	struct perf_event_attr event = { .type = PERF_TYPE_TRACEPOINT,
					 .size = sizeof(event),
					 .config = strtoul(id, NULL, 10) };
	const int fd = (int)syscall(SYS_perf_event_open, &event, -1, 0, -1, 0);

	if (fd < 0)
		err(EXIT_FAILURE, "cannot count tracepoint %s", id);
	return fd;
}

static void print_line(xc_interface *xen, const atomic_long *counts, const int *fds, int fd_count)
{
	xc_domaininfo_t dom0;
	struct timespec now;
	uint64_t count;

	if (xc_domain_getinfolist(xen, 0, 1, &dom0) != 1)
		err(EXIT_FAILURE, "cannot ask Xen");
	clock_gettime(CLOCK_MONOTONIC, &now);
	printf("%lld %" PRIu64, now.tv_sec * 1000000000LL + now.tv_nsec, dom0.cpu_time);
	for (int i = 0; i < XEN_COUNTS; i++)
		printf(" %ld", counts[i]);
	for (int i = 0; i < fd_count && read(fds[i], &count, sizeof(count)) > 0; i++)
		printf(" %" PRIu64, count);
	putchar('\n');
}

int main(int argc, char **argv)
{
	xc_interface *xen = xc_interface_open(NULL, NULL, 0);
	const atomic_long *counts = map_xen_counts();
	int fds[MAX_TRACEPOINTS] = { 0 };

	if (argc < 2 || argc > 2 + MAX_TRACEPOINTS || !xen)
		errx(EXIT_FAILURE, "usage, in dom0: dom0_meter SECONDS [TRACEPOINT-ID]...");
	for (int i = 2; i < argc; i++)
		fds[i - 2] = count_tracepoint(argv[i]);
	print_line(xen, counts, fds, argc - 2);
	for (long left = strtol(argv[1], NULL, 10); left > 0; left--) {
		sleep(1);
		print_line(xen, counts, fds, argc - 2);
	}
	return EXIT_SUCCESS;
}
