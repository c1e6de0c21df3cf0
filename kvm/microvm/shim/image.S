// Embeds the shim. See image.h.

	.section .rodata
	.globl	cordon_shim_start, cordon_shim_end
cordon_shim_start:
	.incbin	SHIM_FILE
cordon_shim_end:

	.section .note.GNU-stack, "", @progbits
