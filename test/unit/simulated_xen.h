/*
 * A Xen of any size, with a clock of its own, in place of libxencall, libxenforeignmemory and
 * xenstore. Its vCPUs run by a timetable, and each call moves the clock on by an assumed cost.
 */
#pragma once

#include <errno.h>
#include <string.h>
#include <sys/syscall.h>
#include <xenstore.h>

#include "xen/session.h"

#define WAKE_UP_NS 15000
#define SYSTEM_CALL_NS 2000
#define HYPERCALL_NS 500
#define RUNSTATE_NS 50	  /* for each vCPU of a domain that is described */
#define STOP_VCPU_NS 3000 /* if it runs */
#define CONTEXT_NS 2000
#define LOCK_SLICE_NS (3 * NS_PER_MS)
#define MAPPING_NS 10000

#define SIMULATED_GUESTS 500
#define SIMULATED_START (1000 * NS_PER_S)
#define SIMULATED_FRAMES 514
/* Every table's entry i leads to frame i + 2, so this is where the nth frame after 2 appears. */
#define SIMULATED_PAGE(n) (UINT64_C(0xffffffffffe00000) + (n)*XEN_PAGE_BYTES)
#define SIMULATED_CPU_AREA SIMULATED_PAGE(100)
/* A vCPU's instruction pointer is this, plus the number of the period that it is in. */
#define SIMULATED_CODE UINT64_C(0xffffffff81000000)

struct simulated_guest {
	uint32_t vcpus, busy_vcpus;
	uint64_t period, runs_for; /* of each busy vCPU; the period ends with the run */
	bool is_paused;
	bool has_rival; /* so that it is found waiting half of the time */
	uint64_t paused_at, paused, longest_pause, pauses;
	uint64_t calls, cost; /* of its domctls */
};

static struct simulated_xen {
	uint64_t now, cpu_time; /* the latter is the poller's */
	struct simulated_guest guests[SIMULATED_GUESTS + 1];
	uint32_t count, scheduler;
	uint32_t slowness;		     /* multiplies every cost */
	uint64_t lock_period, lock_held_for; /* by another program */
	uint64_t slices_from, slices_until;  /* it holds the lock between any two calls */
	uint64_t lists, hypercalls, system_calls, mappings, mapped_pages, mappings_in_pauses;
	const char *store_socket;     /* NULL without xenstored */
	void (*around_context)(void); /* what the guest does while a context is read */
	uint64_t memory[SIMULATED_FRAMES][XEN_PAGE_BYTES / sizeof(uint64_t)];
} simulated;

static void simulated_reset(void)
{
	memset(&simulated, 0, sizeof(simulated));
	simulated.now = SIMULATED_START;
	simulated.slowness = 1;
	for (size_t frame = 0; frame < SIMULATED_FRAMES; frame++)
		for (uint64_t i = 0; i < ARRAY_LEN(simulated.memory[0]); i++)
			simulated.memory[frame][i] = (i + 2) * XEN_PAGE_BYTES | 1;
}

static void simulated_add(uint32_t count, uint32_t vcpus, uint32_t busy_vcpus, uint64_t period,
			  uint64_t runs_for)
{
	while (count--)
		simulated.guests[++simulated.count] =
			(struct simulated_guest){ .vcpus = vcpus,
						  .busy_vcpus = busy_vcpus,
						  .period = period,
						  .runs_for = runs_for };
}

static void spend(uint64_t ns)
{
	simulated.now += ns * simulated.slowness;
	simulated.cpu_time += ns * simulated.slowness;
}

/* The first vCPU of the first guest begins a period at the start, and the others are out of step.
 */
static uint64_t own_time(uint32_t domid, uint32_t vcpu)
{
	return simulated.now - SIMULATED_START +
	       ((domid - 1) * 1234567ULL + vcpu * 7654321ULL) % simulated.guests[domid].period;
}

static struct xen_domctl_getvcpuinfo simulated_vcpu(uint32_t domid, uint32_t vcpu)
{
	const struct simulated_guest *guest = &simulated.guests[domid];
	struct xen_domctl_getvcpuinfo info = { vcpu, .online = true, .blocked = true,
					       .cpu_time = NS_PER_S, .cpu = vcpu };

	if (vcpu >= guest->busy_vcpus)
		return info;

	const uint64_t time = own_time(domid, vcpu), rest = guest->period - guest->runs_for;

	info.blocked = time % guest->period < rest;
	info.running = !info.blocked && !guest->is_paused &&
		       !(guest->has_rival && time / (30 * NS_PER_MS) % 2);
	info.cpu_time += time / guest->period * guest->runs_for +
			 (info.blocked ? 0 : time % guest->period - rest);
	return info;
}

static struct xen_domctl_getdomaininfo simulated_domain(uint32_t domid)
{
	const struct simulated_guest *guest = &simulated.guests[domid];
	struct xen_domctl_getdomaininfo info = {
		.domain = (domid_t)domid,
		.flags = XEN_DOMINF_blocked | (guest->is_paused ? XEN_DOMINF_paused : 0),
		.cpu_time = (guest->vcpus - guest->busy_vcpus) * NS_PER_S,
		.nr_online_vcpus = guest->vcpus,
		.max_vcpu_id = guest->vcpus - 1,
	};

	memcpy(info.handle, &domid, sizeof(domid));
	for (uint32_t i = 0; i < guest->busy_vcpus; i++) {
		const struct xen_domctl_getvcpuinfo vcpu = simulated_vcpu(domid, i);

		info.cpu_time += vcpu.cpu_time;
		if (!vcpu.blocked)
			info.flags &= ~XEN_DOMINF_blocked;
	}
	return info;
}

static void give_context(uint32_t domid, const struct xen_domctl_vcpucontext *call)
{
	struct vcpu_guest_context *context = call->ctxt.p;

	spend(CONTEXT_NS + (simulated_vcpu(domid, call->vcpu).running ? STOP_VCPU_NS : 0));
	memset(context, 0, sizeof(*context));
	context->flags = VGCF_in_kernel;
	context->user_regs.rip =
		SIMULATED_CODE + own_time(domid, call->vcpu) / simulated.guests[domid].period;
	context->user_regs.rsp = SIMULATED_PAGE(200 + 4 * call->vcpu);
	context->gs_base_kernel = SIMULATED_CPU_AREA;
	context->ctrlreg[3] = XEN_PAGE_BYTES;
	if (simulated.around_context)
		simulated.around_context();
}

static int answer(struct xen_domctl *call, struct simulated_guest *guest)
{
	switch (call->cmd) {
	case XEN_DOMCTL_getdomaininfo:
		spend((uint64_t)guest->vcpus * RUNSTATE_NS);
		call->u.getdomaininfo = simulated_domain(call->domain);
		return 0;
	case XEN_DOMCTL_getvcpuinfo:
		call->u.getvcpuinfo = simulated_vcpu(call->domain, call->u.getvcpuinfo.vcpu);
		return 0;
	case XEN_DOMCTL_getvcpucontext:
		give_context(call->domain, &call->u.vcpucontext);
		return 0;
	case XEN_DOMCTL_get_address_size:
		call->u.address_size.size = 64;
		return 0;
	case XEN_DOMCTL_pausedomain:
		guest->is_paused = true;
		guest->paused_at = simulated.now;
		guest->pauses++;
		spend((uint64_t)guest->busy_vcpus * STOP_VCPU_NS);
		return 0;
	case XEN_DOMCTL_unpausedomain:
		guest->is_paused = false;
		guest->paused += simulated.now - guest->paused_at;
		guest->longest_pause = MAX(guest->longest_pause, simulated.now - guest->paused_at);
		return 0;
	default:
		return -ENOSYS;
	}
}

static int do_domctl(struct xen_domctl *call)
{
	if (!call->domain || call->domain > simulated.count)
		return -ESRCH;
	if (simulated.lock_period &&
	    simulated.now % simulated.lock_period < simulated.lock_held_for)
		spend(simulated.lock_held_for - simulated.now % simulated.lock_period);
	if (simulated.now >= simulated.slices_from && simulated.now < simulated.slices_until)
		spend(LOCK_SLICE_NS);

	struct simulated_guest *guest = &simulated.guests[call->domain];
	const uint64_t began = simulated.now;
	const int result = answer(call, guest);

	guest->calls++;
	guest->cost += HYPERCALL_NS + simulated.now - began;
	return result;
}

static int do_hypercall(unsigned long number, uint64_t argument)
{
	struct xen_sysctl *call = (void *)(uintptr_t)argument;

	simulated.hypercalls++;
	spend(HYPERCALL_NS);
	if (number == __HYPERVISOR_domctl)
		return do_domctl((void *)(uintptr_t)argument);
	if (number == __HYPERVISOR_sysctl && call->cmd == XEN_SYSCTL_cpupool_op) {
		call->u.cpupool_op.sched_id = simulated.scheduler;
		return 0;
	}
	if (number != __HYPERVISOR_sysctl || call->cmd != XEN_SYSCTL_getdomaininfolist)
		return -ENOSYS;

	struct xen_sysctl_getdomaininfolist *list = &call->u.getdomaininfolist;

	simulated.lists++;
	list->num_domains = 0;
	for (uint32_t domid = MAX(list->first_domain, 1);
	     domid <= simulated.count && list->num_domains < list->max_domains; domid++) {
		spend((uint64_t)simulated.guests[domid].vcpus * RUNSTATE_NS);
		list->buffer.p[list->num_domains++] = simulated_domain(domid);
	}
	return 0;
}

int xencall2(xencall_handle *xcall, unsigned int op, uint64_t arg1, uint64_t arg2)
{
	multicall_entry_t *entries = (void *)(uintptr_t)arg1;
	int result = 0;

	simulated.system_calls++;
	spend(SYSTEM_CALL_NS);
	if (op != __HYPERVISOR_multicall)
		result = do_hypercall(op, arg1);
	for (uint64_t i = 0; op == __HYPERVISOR_multicall && i < arg2; i++)
		entries[i].result = (xen_ulong_t)do_hypercall(entries[i].op, entries[i].args[0]);
	errno = -result;
	return result < 0 ? -1 : 0;
}

int xencall1(xencall_handle *xcall, unsigned int op, uint64_t arg1)
{
	return xencall2(xcall, op, arg1, 0);
}

void *xencall_alloc_buffer_pages(xencall_handle *xcall, size_t nr_pages)
{
	return calloc(nr_pages, XEN_PAGE_BYTES);
}

void xencall_free_buffer_pages(xencall_handle *xcall, void *p, size_t nr_pages)
{
	free(p);
}

/* All guests are PV, and so are mapped a page at a time. They share one memory. */
void *xenforeignmemory_map(xenforeignmemory_handle *fmem, uint32_t dom, int prot, size_t pages,
			   const xen_pfn_t arr[], int err[])
{
	if (pages != 1 || arr[0] >= SIMULATED_FRAMES)
		return NULL;
	spend(MAPPING_NS);
	simulated.mappings++;
	simulated.mapped_pages++;
	simulated.mappings_in_pauses += simulated.guests[dom].is_paused;
	return simulated.memory[arr[0]];
}

int xenforeignmemory_unmap(xenforeignmemory_handle *fmem, void *addr, size_t pages)
{
	spend(MAPPING_NS);
	simulated.mapped_pages -= pages;
	return 0;
}

const char *xs_daemon_socket(void)
{
	return simulated.store_socket;
}

struct xs_handle *xs_open(unsigned long flags)
{
	return NULL;
}

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
int clock_gettime(clockid_t clock, struct timespec *time)
{
	if (clock != CLOCK_MONOTONIC && clock != CLOCK_THREAD_CPUTIME_ID)
		return (int)syscall(SYS_clock_gettime, clock, time);
	*time = ns_timespec(clock == CLOCK_MONOTONIC ? simulated.now : simulated.cpu_time);
	return 0;
}
