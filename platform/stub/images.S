// Embeds the guest-side images. See images.h.

.macro	embed name, file
	.globl	\name\()_start, \name\()_end
\name\()_start:
	.incbin	"\file"
\name\()_end:
.endm

	.section .rodata
	embed	cordon_stub, STUB_FILE
	embed	cordon_vdso, VDSO_FILE

	.section .note.GNU-stack, "", @progbits
