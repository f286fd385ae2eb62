/* Asks Xen for CPU pools, weights, caps and affinities. */
#include "scheduler.h"

#include <errno.h>

#include "control.h"

static struct xenctl_bitmap bitmap_at(const struct xen_handles *handles, struct cpu_mask *mask)
{
	return (struct xenctl_bitmap){ .bitmap.p = mask->bits,
				       .nr_bits = MIN(handles->cpu_ids, MAX_PHYSICAL_CPUS) };
}

bool cpu_pool_read(const struct xen_handles *handles, uint32_t id, struct cpu_pool *pool)
{
	AUTO_CALL_PAGE page = call_page_take(handles);
	struct cpu_mask *cpus = page.bytes;

	if (!cpus)
		return false;

	struct xen_sysctl call = { .cmd = XEN_SYSCTL_cpupool_op,
				   .u.cpupool_op = { .op = XEN_SYSCTL_CPUPOOL_OP_INFO,
						     .cpupool_id = id,
						     .cpumap = bitmap_at(handles, cpus) } };

	if (!xen_sysctl(handles, &call))
		return false;
	/* For an id that is not in use, Xen describes the next one that is. */
	if (call.u.cpupool_op.cpupool_id != id) {
		errno = ENOENT;
		return false;
	}
	*pool = (struct cpu_pool){ call.u.cpupool_op.sched_id, *cpus };
	return true;
}

bool domain_share_read(const struct xen_handles *handles, uint32_t domid, uint32_t scheduler,
		       struct domain_share *share)
{
	struct xen_domctl call = { .cmd = XEN_DOMCTL_scheduler_op,
				   .domain = (domid_t)domid,
				   .u.scheduler_op = { .sched_id = scheduler,
						       .cmd = XEN_DOMCTL_SCHEDOP_getinfo } };
	const struct xen_domctl_scheduler_op *answer = &call.u.scheduler_op;

	if (scheduler != XEN_SCHEDULER_CREDIT && scheduler != XEN_SCHEDULER_CREDIT2) {
		errno = EOPNOTSUPP;
		return false;
	}
	if (!xen_domctl(handles, &call))
		return false;
	if (scheduler == XEN_SCHEDULER_CREDIT)
		*share = (struct domain_share){ answer->u.credit.weight, answer->u.credit.cap };
	else
		*share = (struct domain_share){ answer->u.credit2.weight, answer->u.credit2.cap };
	return true;
}

bool vcpu_affinity_read(const struct xen_handles *handles, uint32_t domid, uint32_t vcpu,
			struct vcpu_affinity *affinity)
{
	AUTO_CALL_PAGE page = call_page_take(handles);
	struct vcpu_affinity *answer = page.bytes;

	if (!answer)
		return false;

	struct xen_domctl call = {
		.cmd = XEN_DOMCTL_getvcpuaffinity,
		.domain = (domid_t)domid,
		.u.vcpuaffinity = { .vcpu = vcpu,
				    .flags = XEN_VCPUAFFINITY_HARD | XEN_VCPUAFFINITY_SOFT,
				    .cpumap_hard = bitmap_at(handles, &answer->hard),
				    .cpumap_soft = bitmap_at(handles, &answer->soft) },
	};

	if (!xen_domctl(handles, &call))
		return false;
	*affinity = *answer;
	return true;
}
