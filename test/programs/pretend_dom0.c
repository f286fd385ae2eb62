/* Preloaded, it makes xprof service --check believe that the file "hypervisor" is sysfs's. */
#include <fcntl.h>
#include <string.h>

int pretend_open(const char *path, int flags) __asm__("open");

int pretend_open(const char *path, int flags)
{
	return openat(AT_FDCWD, strcmp(path, "/sys/hypervisor/type") ? path : "hypervisor", flags,
		      0600);
}
