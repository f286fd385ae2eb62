/*
 * Preloaded, it makes this machine seem a dom0, without Xen. A PV guest is born every second and
 * lives for twenty; two of every three are busy. Their kernel is a page of code that has no names.
 */
#include <xenctrl.h>

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>
#include <xen/vcpu.h>
#include <xencall.h>
#include <xenforeignmemory.h>
#include <xenstore.h>

#define NS_PER_S UINT64_C(1000000000)
#define BIRTH_GAP NS_PER_S
#define LIFE (20 * NS_PER_S)
#define VCPUS 2
#define XEN_4_17 0x40011
#define KERNEL UINT64_C(0xffffffff81000000)
#define TABLES 4 /* frames 1 to 4, one for each level; the kernel is frame 5 */

static uint64_t booted_at;
static atomic_int pauses[DOMID_FIRST_RESERVED];

static uint64_t uptime(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (uint64_t)now.tv_sec * NS_PER_S + (uint64_t)now.tv_nsec - booted_at;
}

__attribute__((constructor)) static void boot(void)
{
	booted_at = uptime();
}

/* 0 unless it lives. */
static uint64_t age_of(uint32_t domid)
{
	const uint64_t now = uptime(), born = domid * BIRTH_GAP;

	return now > born && (!domid || now < born + LIFE) ? now - born : 0;
}

static bool is_busy(uint32_t domid)
{
	return domid % 3;
}

static struct xen_domctl_getvcpuinfo describe_vcpu(uint32_t domid, uint32_t vcpu)
{
	return (struct xen_domctl_getvcpuinfo){ vcpu,
						.online = true,
						.blocked = !is_busy(domid),
						.running = is_busy(domid),
						.cpu_time = is_busy(domid) ? age_of(domid) : 1,
						.cpu = (domid * VCPUS + vcpu) % 64 };
}

static struct xen_domctl_getdomaininfo describe(uint32_t domid)
{
	struct xen_domctl_getdomaininfo info = {
		.domain = (domid_t)domid,
		.flags = (is_busy(domid) ? 0 : XEN_DOMINF_blocked) |
			 (pauses[domid] ? XEN_DOMINF_paused : 0),
		.cpu_time = VCPUS * describe_vcpu(domid, 0).cpu_time,
		.nr_online_vcpus = VCPUS,
		.max_vcpu_id = VCPUS - 1,
	};

	memcpy(info.handle, &domid, sizeof(domid));
	return info;
}

static int do_domctl(struct xen_domctl *call)
{
	if (call->interface_version != XEN_DOMCTL_INTERFACE_VERSION)
		return -EACCES;
	if (!age_of(call->domain))
		return -ESRCH;
	switch (call->cmd) {
	case XEN_DOMCTL_getdomaininfo:
		call->u.getdomaininfo = describe(call->domain);
		return 0;
	case XEN_DOMCTL_getvcpuinfo:
		call->u.getvcpuinfo = describe_vcpu(call->domain, call->u.getvcpuinfo.vcpu);
		return 0;
	case XEN_DOMCTL_getvcpucontext:
		*call->u.vcpucontext.ctxt.p = (struct vcpu_guest_context){
			.flags = VGCF_in_kernel,
			.user_regs = { .rip = KERNEL + uptime() % 64, .rsp = KERNEL + 2048 },
			.ctrlreg[3] = XC_PAGE_SIZE,
		};
		return 0;
	case XEN_DOMCTL_pausedomain:
	case XEN_DOMCTL_unpausedomain:
		pauses[call->domain] += call->cmd == XEN_DOMCTL_pausedomain ? 1 : -1;
		return 0;
	default:
		return -ENOSYS;
	}
}

static int do_sysctl(struct xen_sysctl *call)
{
	struct xen_sysctl_getdomaininfolist *list = &call->u.getdomaininfolist;

	if (call->interface_version != XEN_SYSCTL_INTERFACE_VERSION)
		return -EACCES;
	if (call->cmd == XEN_SYSCTL_physinfo)
		return 0;
	if (call->cmd != XEN_SYSCTL_getdomaininfolist)
		return -ENOSYS;
	list->num_domains = 0;
	for (uint32_t domid = list->first_domain, last = (uint32_t)(uptime() / BIRTH_GAP);
	     domid <= last && list->num_domains < list->max_domains; domid++) {
		if (domid && domid + LIFE / BIRTH_GAP < last)
			domid = last - LIFE / BIRTH_GAP;
		if (age_of(domid))
			list->buffer.p[list->num_domains++] = describe(domid);
	}
	return 0;
}

/* NOLINTBEGIN(misc-unused-parameters): the libraries' own signatures */
static int do_hypercall(unsigned long number, uint64_t argument)
{
	if (number == __HYPERVISOR_xen_version && argument == XENVER_version)
		return XEN_4_17;
	if (number == __HYPERVISOR_domctl)
		return do_domctl((void *)argument);
	return number == __HYPERVISOR_sysctl ? do_sysctl((void *)argument) : -ENOSYS;
}

int xencall2(xencall_handle *xcall, unsigned int op, uint64_t arg1, uint64_t arg2)
{
	multicall_entry_t *entries = (void *)arg1;
	const int result = op == __HYPERVISOR_multicall ? 0 : do_hypercall(op, arg1);

	for (uint64_t i = 0; op == __HYPERVISOR_multicall && i < arg2; i++)
		entries[i].result = (xen_ulong_t)do_hypercall(entries[i].op, entries[i].args[0]);
	errno = -result;
	return result < 0 ? -1 : result;
}

int xencall1(xencall_handle *xcall, unsigned int op, uint64_t arg1)
{
	return xencall2(xcall, op, arg1, 0);
}

/* Only dom0's own runstates are asked for in this way. */
int xencall3(xencall_handle *xcall, unsigned int op, uint64_t arg1, uint64_t arg2, uint64_t arg3)
{
	if (arg2 >= (uint64_t)sysconf(_SC_NPROCESSORS_ONLN))
		return -1;
	*(struct vcpu_runstate_info *)arg3 =
		(struct vcpu_runstate_info){ .time[RUNSTATE_running] = uptime() };
	return 0;
}

xencall_handle *xencall_open(struct xentoollog_logger *logger, unsigned open_flags)
{
	return malloc(1);
}

int xencall_close(xencall_handle *xcall)
{
	free(xcall);
	return 0;
}

void *xencall_alloc_buffer(xencall_handle *xcall, size_t size)
{
	return calloc(1, size);
}

void *xencall_alloc_buffer_pages(xencall_handle *xcall, size_t nr_pages)
{
	return calloc(nr_pages, XC_PAGE_SIZE);
}

void xencall_free_buffer(xencall_handle *xcall, void *p)
{
	free(p);
}

void xencall_free_buffer_pages(xencall_handle *xcall, void *p, size_t nr_pages)
{
	free(p);
}

xenforeignmemory_handle *xenforeignmemory_open(struct xentoollog_logger *logger,
					       unsigned open_flags)
{
	return malloc(1);
}

int xenforeignmemory_close(xenforeignmemory_handle *fmem)
{
	free(fmem);
	return 0;
}

/* Each mapping takes memory, so one that is forgotten shows. */
void *xenforeignmemory_map(xenforeignmemory_handle *fmem, uint32_t dom, int prot, size_t pages,
			   const xen_pfn_t arr[], int err[])
{
	uint64_t(*frames)[XC_PAGE_SIZE / sizeof(uint64_t)] =
		mmap(NULL, pages * XC_PAGE_SIZE, PROT_READ | PROT_WRITE,
		     MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);

	for (size_t i = 0; frames != MAP_FAILED && i < pages; i++) {
		if (err)
			err[i] = 0;
		if (arr[i] && arr[i] <= TABLES)
			frames[i][KERNEL >> (48 - 9 * arr[i]) & 511] =
				(arr[i] + 1) * XC_PAGE_SIZE | 1;
	}
	return frames == MAP_FAILED ? NULL : frames;
}

int xenforeignmemory_unmap(xenforeignmemory_handle *fmem, void *addr, size_t pages)
{
	return munmap(addr, pages * XC_PAGE_SIZE);
}

/* As while xenstored is down: guests are named by their ids. */
const char *xs_daemon_socket(void)
{
	return NULL;
}

struct xs_handle *xs_open(unsigned long flags)
{
	return NULL;
}
/* NOLINTEND(misc-unused-parameters) */

int pretend_open(const char *path, int flags, mode_t mode) __asm__("open");

int pretend_open(const char *path, int flags, mode_t mode)
{
	if (strcmp(path, "/sys/hypervisor/type") != 0 &&
	    strcmp(path, "/sys/hypervisor/properties/features") != 0)
		return openat(AT_FDCWD, path, flags, mode);

	const char *text = strstr(path, "type") ? "xen" : "00000800";
	const int fd = memfd_create("sysfs", MFD_CLOEXEC);

	return pwrite(fd, text, strlen(text), 0) < 0 ? -1 : fd;
}
