/* Finds the kernel's page table where the shim keeps it, by what holds from Xen 4.13 to 4.22. */
#include "shim_x86.h"

#include <xprof/arch/x86_64.h>

#define TSS_RSP0 4
/* struct cpu_info is at the top of the stack. Its current_vcpu is at most this far above rsp0. */
#define CPU_INFO_WORDS 8
/* From there to xen_cr3, which has the guest's table while XPTI has a copy of that in use. */
#define XEN_CR3_AFTER_VCPU 3

static bool maps_kernel(struct guest_pages *pages, const struct registers *registers,
			const struct paging *paging)
{
	uint64_t frame, hole;

	return is_upper_half(registers->cpu_area) &&
	       guest_translate(pages, paging, registers->cpu_area, &frame, &hole);
}

/* False unless the table maps the struct vcpu, as XPTI's copy does not. That fits a page. */
static bool reveal_by_vcpu(struct guest_pages *pages, const struct registers *registers,
			   uint64_t vcpu, struct paging *paging)
{
	uint64_t words[XEN_PAGE_BYTES / sizeof(uint64_t)];

	if (!guest_read(pages, paging, vcpu, words, sizeof(words)))
		return false;
	if (maps_kernel(pages, registers, paging))
		return true;
	/* guest_table follows guest_table_user. */
	for (size_t i = 0; i + 1 < ARRAY_LEN(words); i++) {
		const struct paging next = { .root = words[i + 1], .levels = paging->levels };

		if (words[i] == paging->root) {
			*paging = maps_kernel(pages, registers, &next) ? next : *paging;
			break;
		}
	}
	return true;
}

bool shim_reveal_kernel(struct guest_pages *pages, const struct registers *registers,
			struct paging *paging)
{
	uint64_t stack, words[CPU_INFO_WORDS + XEN_CR3_AFTER_VCPU] = { 0 };
	size_t at = 0;

	if (!guest_read(pages, paging, registers->task_state + TSS_RSP0, &stack, sizeof(stack)) ||
	    !guest_read(pages, paging, stack, words,
			MIN(sizeof(words), XEN_PAGE_BYTES - stack % XEN_PAGE_BYTES)))
		return false;
	while (at < CPU_INFO_WORDS &&
	       (!range_has(host_arch->addresses.xen, words[at]) || words[at] % XEN_PAGE_BYTES))
		at++;
	if (at == CPU_INFO_WORDS)
		return false;
	if (reveal_by_vcpu(pages, registers, words[at], paging))
		return true;
	paging->root = x86_64_entry_frame(words[at + XEN_CR3_AFTER_VCPU]);
	return paging->root && reveal_by_vcpu(pages, registers, words[at], paging);
}
