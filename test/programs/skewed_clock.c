/* Preloaded, it makes every other reading of a vCPU's time come from a clock that is ahead. */
#include <xenctrl.h>

#include <dlfcn.h>

#define AHEAD_NS 10000000000ULL

int xc_vcpu_getinfo(xc_interface *xch, uint32_t domid, uint32_t vcpu, xc_vcpuinfo_t *info)
{
	static unsigned int readings;
	__typeof__(xc_vcpu_getinfo) *real = dlsym(RTLD_NEXT, "xc_vcpu_getinfo");
	int result = real(xch, domid, vcpu, info);

	if (result == 0 && readings++ % 2 == 0)
		info->cpu_time += AHEAD_NS;
	return result;
}
