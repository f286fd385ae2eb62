/* Xen starts an arm64 guest as it would Linux's Image: MMU off, and the device tree in x0. */
	.section .text.entry, "ax"
	.globl guest_entry
	.type guest_entry, @function
guest_entry:
	.cfi_startproc
	.cfi_undefined x30
	b 1f
	.long 0
	.quad 0x100000 /* where to load it, from the start of memory */
	.quad 0, 0, 0, 0, 0
	.ascii "ARM\x64"
	.long 0
1:	ldr x1, =stack_top
	mov sp, x1
	mov x29, xzr
	bl platform_init
	bl guest_main
	udf #0
	.cfi_endproc
	.size guest_entry, . - guest_entry

	.bss
	.balign 4096
	.skip 8192
stack_top:

	.section .note.GNU-stack, "", @progbits
