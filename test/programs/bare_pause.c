/*
 * The least that any sampler of stacks does to a guest: pause, read vCPU 0's context, unpause.
 * usage: bare_pause DOMID HZ COUNT. It prints the mean length of a pause, in nanoseconds.
 */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>
#include <xenctrl.h>

static long long now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * 1000000000LL + time.tv_nsec;
}

int main(int argc, char **argv)
{
	xc_interface *xen = xc_interface_open(NULL, NULL, 0);

	if (argc != 4 || !xen)
		return EXIT_FAILURE;

	uint32_t domid = (uint32_t)strtoul(argv[1], NULL, 10);
	long interval_us = 1000000 / strtol(argv[2], NULL, 10);
	long count = strtol(argv[3], NULL, 10);
	long long paused = 0;

	for (long i = 0; i < count; i++) {
		vcpu_guest_context_any_t context;
		long long start = now();

		if (xc_domain_pause(xen, domid) < 0)
			return EXIT_FAILURE;

		int read = xc_vcpu_getcontext(xen, domid, 0, &context);

		if (xc_domain_unpause(xen, domid) < 0 || read < 0)
			return EXIT_FAILURE;

		long long pause = now() - start;

		paused += pause;
		if (pause / 1000 < interval_us)
			usleep((useconds_t)(interval_us - pause / 1000));
	}
	printf("%lld\n", paused / count);
	return EXIT_SUCCESS;
}
