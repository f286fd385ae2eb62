/* Xen starts a PVH guest in 32-bit mode, without paging, with its hvm_start_info in %ebx. */
#include <xen/elfnote.h>

#include "notes.inc"

#define CR0_PG 0x80000000
#define CR4_PAE 0x20
#define MSR_EFER 0xc0000080
#define EFER_LME 0x100
#define PTE_TABLE 0x03
#define PTE_LARGE 0x83
#define CODE_SELECTOR 8

	xen_note XEN_ELFNOTE_PHYS32_ENTRY, .long, guest_entry

	.section .text.entry, "ax"
	.code32
	.globl guest_entry
	.type guest_entry, @function
guest_entry:
	mov $CR4_PAE, %eax
	mov %eax, %cr4
	mov $level4, %eax
	mov %eax, %cr3
	mov $MSR_EFER, %ecx
	rdmsr
	or $EFER_LME, %eax
	wrmsr
	mov %cr0, %eax
	or $CR0_PG, %eax
	mov %eax, %cr0
	lgdt gdt_pointer
	ljmp $CODE_SELECTOR, $1f

	.code64
1:	mov $stack_top, %rsp
	xor %ebp, %ebp
	mov %ebx, %edi
	call platform_init
	mov %rax, %rdi
	call guest_main
	ud2
	.size guest_entry, . - guest_entry

	/* The first 4 GiB, mapped to themselves: the console's page lies just below their end. */
	.data
	.balign 4096
level4:
	.quad level3 + PTE_TABLE
	.balign 4096
level3:
	.irp index, 0, 1, 2, 3
	.quad level2 + \index * 4096 + PTE_TABLE
	.endr
	.balign 4096
level2:
	.set .Laddress, 0
	.rept 4 * 512
	.quad .Laddress + PTE_LARGE
	.set .Laddress, .Laddress + (1 << 21)
	.endr

gdt:
	.quad 0
	.quad 0x00af9b000000ffff /* 64-bit code, ring 0 */
gdt_pointer:
	.word gdt_pointer - gdt - 1
	.long gdt

	.bss
	.balign 4096
	.skip 8192
stack_top:

	.section .note.GNU-stack, "", @progbits
