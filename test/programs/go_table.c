/*
 * go_table SECONDS: spins in code that only a table like Go's describes. -DGO=2, 16, 18, 20 or 26
 * picks the release whose form it has. Link it with -s -no-pie.
 */
#include "spin.h"

#define TEXT(value) #value
#define NUMBER(value) TEXT(value)

#ifndef ID
#define ID "AAAAAAAAAAAAAAAAAAAA"
#endif

void goexit(uint64_t count);

/* clang-format off */
__asm__(".set GO, " NUMBER(GO) "\n"
	".text\n"
	"goexit: push %rbx; call .Louter; pop %rbx; ret\n"
	".Louter: sub $24, %rsp\n"
	".Lframed: call .Lleaf; add $24, %rsp\n"
	".Lunframed: ret\n"
	".Lleaf: nop\n"
	".Linlined: dec %rdi; jnz .Linlined\n"
	".Lleaving: ret\n"
	".Lend:\n"

	".section .note.go.buildid, \"a\", @note\n"
	".balign 4; .long 4, 83, 4; .ascii \"Go\\0\\0\"\n"
	".rept 3; .ascii \"AAAAAAAAAAAAAAAAAAAA/\"; .endr; .asciz \"" ID "\"\n"

	/* Before 1.16, offsets count from the header. */
	".macro offset label, part\n"
	".if GO < 16; .long \\label - .Lheader; .else; .long \\label - \\part; .endif\n"
	".endm\n"
	".macro start label\n"
	".if GO < 18; .quad \\label; .else; .long \\label - goexit; .endif\n"
	".endm\n"
	".macro row label, record\n"
	"start \\label; offset \\record, .Lindex; .if GO < 18; .long 0; .endif\n"
	".endm\n"
	".macro function label, name, sizes, lines, inlines=0\n"
	"start \\label; offset \\name, .Lnames; .long 0, 0\n"
	"offset \\sizes, .Lvalues; offset .Lin_file, .Lvalues; offset \\lines, .Lvalues\n"
	".long 3 * \\inlines; .if GO >= 16; .long 0; .endif; .if GO >= 20; .long 1; .endif\n"
	".byte 0, 0, 0, 4 * \\inlines\n"
	".if \\inlines; .long 0, 0, .Linline_indexes - .Lvalues, -1, -1, -1, 0; .endif\n"
	".endm\n"

	".section .gopclntab, \"a\"; .balign 8\n"
	".Lheader:\n"
	".if GO < 16; .long 0xfffffffb; .elseif GO < 18; .long 0xfffffffa\n"
	".elseif GO < 20; .long 0xfffffff0; .else; .long 0xfffffff1; .endif\n"
	".byte 0, 0, 1, 8; .quad 3\n"
	".macro index\n"
	".Lindex: row goexit, .Lroot_record; row .Louter, .Louter_record\n"
	"row .Lleaf, .Lleaf_record; start .Lend\n"
	".endm\n"
	".if GO < 16; index; .long .Lunits - .Lheader; .else\n"
	".quad 1; .if GO >= 26; .quad 0; .elseif GO >= 18; .quad goexit; .endif\n"
	".irp part, .Lnames, .Lunits, .Lfiles, .Lvalues, .Lindex; .quad \\part - .Lheader; .endr\n"
	".endif\n"
	".Lnames: .asciz \"runtime.goexit\"\n"
	".Louter_name: .asciz \"main.(*T).outer\"\n"
	".Lleaf_name: .asciz \"main.leaf\"\n"
	".Linlined_name: .asciz \"main.inlined\"\n"
	".Lunits: .long 2; offset .Lfiles, .Lfiles\n"
	".Lfiles: .asciz \"/src/made_up.go\"\n"

	/* A value starts at -1. A run has twice its rise, or one less than twice its fall. */
	".Lvalues: .byte 0\n"
	".Lin_file: .byte 4, 127, 0\n"
	".Lno_frame: .byte 2, 127, 0\n"
	".Louter_sizes: .byte 2, .Lframed - .Louter, 48, .Lunframed - .Lframed, 47, 1, 0\n"
	".Lline_10: .byte 22, 127, 0\n"
	".Lleaf_lines: .byte 42, 1, 20, .Lleaving - .Linlined, 17, 1, 0\n" /* 20, 30 and 21 */
	".Linline_indexes: .byte 0, 1, 2, .Lleaving - .Linlined, 1, 1, 0\n"

	".balign 8; .if GO >= 16; index; .endif\n"
	".Lroot_record: function goexit, .Lnames, .Lno_frame, .Lline_10\n"
	".Louter_record: function .Louter, .Louter_name, .Louter_sizes, .Lline_10\n"
	".Lleaf_record: function .Lleaf, .Lleaf_name, .Lno_frame, .Lleaf_lines, 1\n"
	".Ltrees: .if GO < 20; .long 0xffff, 1, 20; .else; .long 0; .endif\n"
	".long .Linlined_name - .Lnames, 0, 29\n"

	/* The runtime's moduledata. */
	".data; .balign 8\n"
	".if GO < 16; .quad .Lheader, 100, 100, .Lindex; .else; .quad .Lheader, .Lnames, 100, 100\n"
	".endif; .fill 18, 8, 0; .quad goexit\n"
	".if GO < 20; .fill 15, 8, 0; .else; .fill 17, 8, 0; .endif; .quad .Ltrees\n"
	".text");
/* clang-format on */

int main(int argc, char **argv)
{
	spin_for(goexit, argc > 1 ? strtod(argv[1], NULL) : 0);
	return 0;
}
