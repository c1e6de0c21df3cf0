// The instructions that may raise SIGBUS. Each is followed by where the handler in guarded.cpp
// resumes.

.macro	export name
	.globl	cordon_guarded_\name
	.hidden	cordon_guarded_\name
cordon_guarded_\name:
.endm

	.text
// (to, from, size): returns how many bytes were left.
	export	copy
	mov	%rdx, %rcx
	export	copy_access
	rep movsb
	export	copy_recovery
	mov	%rcx, %rax
	ret

// (word, expected, desired): returns whether it was exchanged, or -1.
	export	exchange
	mov	%esi, %eax
	export	exchange_access
	lock cmpxchg %edx, (%rdi)
	sete	%al
	movzbl	%al, %eax
	ret
	export	exchange_recovery
	mov	$-1, %eax
	ret

	.section .note.GNU-stack, "", @progbits
