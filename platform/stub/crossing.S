// A guest thread's ways between the guest's code and guest_thread.cpp that need no host call.
//
// The stub blocks no signal, so that leaving it takes no rt_sigreturn. on_signal knows these labels.

#include "platform/stub/layout.h"

// In the order of Registers.
#define SAVED(index) [rcx + MAILBOX_REGISTERS + 8 * (index)]
#define R11 3
#define RCX 14
#define RSP 15
#define RIP 16
#define RFLAGS 17
#define SELECTORS 18

// What `syscall` leaves alone, but for rsp.
.macro	for_kept_registers action
	.set	index, 0
	.irp	name, r8, r9, r10, r11, r12, r13, r14, r15, rdi, rsi, rbp, rbx, rdx, rax
	.if	index != R11
	\action	\name
	.endif
	.set	index, index + 1
	.endr
.endm
.macro	save name
	mov	SAVED(index), \name
.endm
.macro	restore name
	mov	\name, SAVED(index)
.endm
.macro	export name
	.globl	\name
	.hidden	\name
\name:
.endm

	.intel_syntax noprefix
	.section .text.crossing, "ax"

// Puts the thread's mailbox in r11, or null. Like all that follows, it leaves the flags alone.
	export	prologue
	mov	ecx, ds
	mov	r11d, es
	lea	ecx, [rcx * 8]
	lea	ecx, [r11 + rcx * 8]
	movabs	r11, STUB_BASE + STUB_SEATS
	movzx	ecx, byte ptr [r11 + rcx]
	mov	r11, [r11 + rcx * 8 + SEATS_MAILBOXES]
	.org	STUB_PROLOGUE_SIZE, 0x90

no_seat:
	mov	ecx, ds
	jrcxz	no_badge
	jmp	r11
	export	no_badge
	ud2
	.org	STUB_ENTRY_SHORTCUT - STUB_PROLOGUE, 0xcc
	xchg	rcx, r11
	jrcxz	no_seat
	mov	SAVED(RSP), rsp
	lea	rsp, [rcx + STUB_MAILBOX_SIZE]
	for_kept_registers save
	pushfq
	pop	rax
	add	r11, 2
	mov	SAVED(RIP), r11
	mov	SAVED(RCX), r11
	mov	SAVED(RFLAGS), rax
	mov	SAVED(R11), rax
	cld
	mov	rdi, rcx
	call	on_shortcut

// Gives the guest the registers in the mailbox at rdi, unless the sentry has recalled the thread. A
// signal in here starts it afresh, so no recall is missed.
	export	depart
	mov	rcx, rdi
	lea	rsp, [rcx + STUB_MAILBOX_SIZE]
	cmp	byte ptr [rcx + MAILBOX_IS_RECALLED], 0
	jne	recalled
	mov	rax, SAVED(RIP)
	cmp	rax, SAVED(RCX)
	jne	unusual
	shr	rax, 47
	jnz	unusual
	test	dword ptr SAVED(RFLAGS), 0x10100	// Resume, trap
	jnz	unusual
	cmp	word ptr SAVED(SELECTORS), 0x33
	jne	unusual
	cmp	word ptr [rcx + MAILBOX_REGISTERS + 8 * SELECTORS + 6], 0x2b
	jne	unusual
	push	qword ptr SAVED(RFLAGS)
	for_kept_registers restore
	mov	r11, SAVED(R11)
	popfq
	mov	rsp, SAVED(RSP)
	mov	rcx, SAVED(RIP)
	jmp	rcx
unusual:
	push	0x202				// With the nested-task flag, iretq would fault.
	popfq
	movzx	eax, word ptr [rcx + MAILBOX_REGISTERS + 8 * SELECTORS + 6]
	or	eax, 3
	push	rax
	push	qword ptr SAVED(RSP)
	push	qword ptr SAVED(RFLAGS)
	movzx	eax, word ptr SAVED(SELECTORS)
	or	eax, 3
	push	rax
	push	qword ptr SAVED(RIP)
	for_kept_registers restore
	mov	r11, SAVED(R11)
	mov	rcx, SAVED(RCX)
	export	last_step
	iretq
recalled:
	cld
	call	on_recall

// Copies rdx bytes from rsi to rdi, and returns how many a fault has left.
	export	copy_guarded
	mov	rcx, rdx
	export	copy_step
	rep movsb
	mov	rax, rcx
	ret

	.section .note.GNU-stack, "", @progbits
