// Embeds the vDSO. See vdso_image in clock.h.

	.section .rodata
	.globl	cordon_kvm_vdso_start, cordon_kvm_vdso_end
cordon_kvm_vdso_start:
	.incbin	VDSO_FILE
cordon_kvm_vdso_end:
	.if	cordon_kvm_vdso_end - cordon_kvm_vdso_start > 2 * 4096
	.error	"The vDSO must fit in two pages."
	.endif

	.section .note.GNU-stack, "", @progbits
