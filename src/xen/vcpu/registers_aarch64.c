/* Reads a vCPU's registers from the one context that Xen has for guests on Arm. */
#include "registers.h"

#include <string.h>

#include <xprof/arch/aarch64_guest.h>

#include "cpus.h"

/* With this interface, in Xen 4.16, two status registers in the middle became wider. */
#define WIDE_STATUS_DOMCTL 0x14

struct context_end {
	uint64_t sp_el0, sp_el1, elr_el1;
	struct aarch64_mmu mmu;
};

/* Xen's struct vcpu_guest_context, in any release. */
struct arm_context {
	uint64_t flags;
	uint64_t x[AARCH64_LR + 1], pc;
	uint32_t state, other_states[5];
	union {
		struct context_end narrow;
		struct {
			uint64_t more_states;
			struct context_end wide;
		};
	};
};

const size_t vcpu_context_bytes = sizeof(struct arm_context);

/* Xen on Arm neither populates memory on demand nor pages it out. */
void guest_find_kind(const struct xen_handles *handles, const struct domain_info *info,
		     struct guest *guest)
{
	(void)info;
	guest->is_hvm = guest->is_always_populated = true;
	guest->idles_on_cpu = xen_leaves_idle_vcpus_running(handles);
}

void register_reader_add(struct register_reader *reader, const struct guest *guest, uint32_t vcpu)
{
	void *context = (struct arm_context *)reader->batch.buffer + reader->count;
	struct xen_domctl *call =
		xen_batch_domctl(&reader->batch, XEN_DOMCTL_getvcpucontext, guest->key.domid);

	call->u.vcpucontext = (struct xen_domctl_vcpucontext){ .vcpu = vcpu, .ctxt.p = context };
	reader->calls[reader->count++] = call;
}

bool register_reader_get(const struct register_reader *reader, const struct guest *guest,
			 size_t index, struct registers *registers)
{
	const struct arm_context *context =
		(const struct arm_context *)reader->batch.buffer + index;
	const struct context_end *end = reader->handles->release.domctl < WIDE_STATUS_DOMCTL
						? &context->narrow
						: &context->wide;
	const uint32_t mode = context->state & AARCH64_MODE_MASK;
	const bool in_kernel = mode != AARCH64_MODE_PROGRAM && mode != AARCH64_MODE_PROGRAM_32;

	(void)guest;
	if (xen_batch_errno(&reader->batch, reader->calls[index]))
		return false;
	*registers = (struct registers){ .in_kernel = in_kernel,
					 .is_64_bit = !(mode & AARCH64_MODE_PROGRAM_32),
					 .task = in_kernel ? end->sp_el0 : 0,
					 .kernel_sp = end->sp_el1,
					 .paging = aarch64_paging(&end->mmu) };
	memcpy(registers->general, context->x, sizeof(context->x));
	registers->general[AARCH64_SP] = mode == AARCH64_MODE_KERNEL ? end->sp_el1 : end->sp_el0;
	registers->general[AARCH64_PC] = registers->is_64_bit ? context->pc : (uint32_t)context->pc;
	if (!registers->is_64_bit)
		aarch64_place_32_bit_pointers(registers->general);
	if (!registers->is_64_bit && in_kernel)
		registers->paging = (struct paging){ 0 };
	return true;
}
