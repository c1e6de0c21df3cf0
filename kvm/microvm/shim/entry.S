// Where the monitor sends a thread that has made a Linux call, as protocol/boot.h describes.

#define RED_ZONE 128
#define REGISTERS_SIZE 168	// Those of platform/base/cpu_state.h.

	.text
	.globl	shim_entry
	.hidden	shim_entry
shim_entry:
	lea	-RED_ZONE(%rsp), %rsp
	push	$0		// gs_base
	push	$0		// fs_base
	push	$0		// The selectors.
	push	%r11		// rflags
	push	%rcx		// rip
	push	$0		// rsp
.irp	register, rcx, rax, rdx, rbx, rbp, rsi, rdi, r15, r14, r13, r12, r11, r10, r9, r8
	push	%\register
.endr

	mov	%rsp, %rbx
	mov	%rsp, %rdi
	and	$-16, %rsp
	cld
	call	serve_linux_call
	mov	%rbx, %rsp

.irp	register, r8, r9, r10, r11, r12, r13, r14, r15, rdi, rsi, rbp, rbx, rdx, rax, rcx
	pop	%\register
.endr
	push	%r11
	popfq
	lea	(REGISTERS_SIZE - 15 * 8 + RED_ZONE)(%rsp), %rsp
	jmp	*%rcx

// The compiler may call these two, even in freestanding code.
	.globl	memcpy, memset
	.hidden	memcpy, memset
memcpy:
	mov	%rdi, %rax
	mov	%rdx, %rcx
	rep movsb
	ret

memset:
	mov	%rdi, %r8
	mov	%esi, %eax
	mov	%rdx, %rcx
	rep stosb
	mov	%r8, %rax
	ret

	.section .note.GNU-stack, "", @progbits
