/* An ELF note for Xen's domain builder. */
.macro xen_note type, directive, value
	.pushsection .note.Xen, "a", @note
	.balign 4
	.long 4, 2f - 1f, \type
	.asciz "Xen"
1:	\directive \value
2:	.balign 4
	.popsection
.endm

.macro xen_string_note type, text
	.pushsection .note.Xen, "a", @note
	.balign 4
	.long 4, 2f - 1f, \type
	.asciz "Xen"
1:	.asciz "\text"
2:	.balign 4
	.popsection
.endm
