// All the code that Cordon runs in ring 0. It makes no decisions, because some hosts emulate each
// of its instructions, and because logic outside the VM is easier to test. It runs with interrupts
// off. This is data to the host, which copies it into the VM.
#include "kvm/vm/layout.h"

.macro	export name
	.globl	cordon_ring0_\name
cordon_ring0_\name:
.endm

	.section .rodata
	export	start

// The ways in. Each leaves the VM at once, and the host tells them apart by address.
	.fill	DOOR_COUNT, 1, 0xf4  // hlt

// The way out. The host fills the stack, and starts as far down as it can.
	export	rewrite
.rept	MAX_INLINE_REWRITES
	pop	%rax
	lock orq $0, (%rax)  // table_pool.h says why.
.endr
	export	flush
	pop	%rax
	mov	%rax, %cr3
	pop	%rax
	export	resume
	iretq

// This runs in ring 3, where many rewrites are cheaper. %rsi points to %rdx pairs, each of the
// first entry's address and a number of entries.
	export	rewriter
1:	mov	(%rsi), %rdi
	mov	8(%rsi), %rcx
2:	lock orq $0, (%rdi)
	add	$8, %rdi
	dec	%rcx
	jnz	2b
	add	$16, %rsi
	dec	%rdx
	jnz	1b
	syscall
	export	end

	.section .note.GNU-stack, "", @progbits
