/* The linker's command line defines virtual_base. */
ENTRY(guest_entry)

PHDRS {
	text PT_LOAD FLAGS(5);
	data PT_LOAD FLAGS(6);
	notes PT_NOTE FLAGS(4);
}

SECTIONS {
	. = virtual_base + 0x100000;
	.text : AT(0x100000) { *(.text.entry) *(.text .text.*) } :text
	.note.Xen : { *(.note.Xen) } :text :notes
	.note.gnu.build-id : { *(.note.gnu.build-id) } :text :notes
	.rodata : { *(.rodata .rodata.*) } :text
	.eh_frame : { *(.eh_frame) } :text

	/* QEMU is very slow to write to a page that holds code. */
	. = ALIGN(4096);
	.data : { *(.data .data.*) } :data
	.bss : { *(.bss .bss.*) } :data

	/DISCARD/ : { *(.note.GNU-stack .note.gnu.property .comment) }
}
