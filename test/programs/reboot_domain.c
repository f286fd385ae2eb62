/*
 * Does to a domain what its own reboot would: the small kernel does not listen to xl reboot.
 * A second argument is another of Xen's SHUTDOWN_ reasons.
 */
#include <stdlib.h>
#include <xenctrl.h>

int main(int argc, char **argv)
{
	xc_interface *xen = xc_interface_open(NULL, NULL, 0);

	if (argc < 2 || !xen)
		return EXIT_FAILURE;
	return xc_domain_shutdown(xen, (uint32_t)strtoul(argv[1], NULL, 10),
				  argc > 2 ? (int)strtol(argv[2], NULL, 10) : SHUTDOWN_reboot) != 0;
}
