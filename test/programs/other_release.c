/* Preloaded, it makes Xen's libraries speak another release's interface to the real Xen. */
#include <dlfcn.h>
#include <stdint.h>

#define HYPERCALL_SYSCTL 35

int xencall1(void *handle, unsigned int hypercall, uint64_t argument);

int xencall1(void *handle, unsigned int hypercall, uint64_t argument)
{
	int (*real)(void *, unsigned int, uint64_t) = dlsym(RTLD_NEXT, "xencall1");

	/* The interface's version follows the command. */
	if (hypercall == HYPERCALL_SYSCTL)
		((uint32_t *)argument)[1]++;
	return real(handle, hypercall, argument);
}
