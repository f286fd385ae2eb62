/*
 * xen_tool times            prints the clock and then each domain's id and CPU time, in nanoseconds
 * xen_tool viridian DOMID   gives a guest Viridian time
 * xen_tool uuid DOMID HEX   changes its UUID, as xapi does
 * xen_tool xenoprof OP...   makes these xenoprof calls, as another profiler would
 */
#include <xenctrl.h>

#include <err.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <xencall.h>

static int print_times(xc_interface *xen)
{
	xc_domaininfo_t domains[32];
	int count = xc_domain_getinfolist(xen, 0, 32, domains);
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	printf("%lld", now.tv_sec * 1000000000LL + now.tv_nsec);
	for (int i = 0; i < count; i++)
		printf(" %u %" PRIu64, domains[i].domain, domains[i].cpu_time);
	return count < 0 || puts("") < 0;
}

static int call_xenoprof(char **ops)
{
	xencall_handle *call = xencall_open(NULL, 0);
	void *argument = xencall_alloc_buffer(call, 256);

	for (; *ops; ops++)
		if (xencall2(call, __HYPERVISOR_xenoprof_op, strtoul(*ops, NULL, 10),
			     (uintptr_t)argument) < 0)
			err(1, "xenoprof %s", *ops);
	return 0;
}

static int set_uuid(xc_interface *xen, uint32_t domid, const char *digits)
{
	xen_domain_handle_t uuid;

	for (size_t i = 0; i < sizeof(uuid); i++)
		uuid[i] =
			(uint8_t)strtoul((char[]){ digits[2 * i], digits[2 * i + 1], 0 }, NULL, 16);
	return xc_domain_sethandle(xen, domid, uuid) < 0;
}

int main(int argc, char **argv)
{
	xc_interface *xen = xc_interface_open(NULL, NULL, 0);

	if (argc == 2 && strcmp(argv[1], "times") == 0)
		return print_times(xen);
	if (argc == 3 && strcmp(argv[1], "viridian") == 0)
		return xc_hvm_param_set(xen, (uint32_t)strtoul(argv[2], NULL, 10),
					HVM_PARAM_VIRIDIAN,
					HVMPV_base_freq | HVMPV_time_ref_count) < 0;
	if (argc == 4 && strcmp(argv[1], "uuid") == 0)
		return set_uuid(xen, (uint32_t)strtoul(argv[2], NULL, 10), argv[3]);
	return argc < 3 || call_xenoprof(argv + 2);
}
