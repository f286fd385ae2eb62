/* Xen starts a PV guest in long mode, with paging on and its start_info in %rsi. */
#include <xen/elfnote.h>

#include "notes.inc"

	xen_string_note XEN_ELFNOTE_LOADER, "generic"
	xen_string_note XEN_ELFNOTE_XEN_VERSION, "xen-3.0"
	xen_note XEN_ELFNOTE_VIRT_BASE, .quad, virtual_base
	xen_note XEN_ELFNOTE_PADDR_OFFSET, .quad, 0
	xen_note XEN_ELFNOTE_ENTRY, .quad, guest_entry

	.section .text.entry, "ax"
	.globl guest_entry
	.type guest_entry, @function
guest_entry:
	mov $stack_top, %rsp
	xor %ebp, %ebp
	mov %rsi, %rdi
	call platform_init
	mov %rax, %rdi
	call guest_main
	ud2
	.size guest_entry, . - guest_entry

	.globl second_vcpu_entry
	.type second_vcpu_entry, @function
second_vcpu_entry:
	mov $second_stack_top, %rsp
	xor %ebp, %ebp
	call second_vcpu_main
	ud2
	.size second_vcpu_entry, . - second_vcpu_entry

	.bss
	.balign 4096
	.skip 8192
stack_top:
	.skip 8192
second_stack_top:

	.section .note.GNU-stack, "", @progbits
