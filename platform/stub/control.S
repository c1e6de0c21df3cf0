// The control thread of a stub, and the first steps of its children.
//
// Guest threads share this memory, so the control thread trusts none that is writable: it has no
// stack, blocks every signal, and keeps its state in registers. A guest may jump anywhere in here,
// and finds each call refused by its own filter.
//
//   r12  the sequence number of the last list
//   r13  the next order

#include <asm/unistd.h>

#include "platform/stub/layout.h"

#define CONSTANT(offset) [rip + image + STUB_CONSTANTS + offset]
#define ORDERS(offset) [rip + image + STUB_ORDERS + offset]
#define REPORT(offset) [rip + image + STUB_REPORT + offset]

	.intel_syntax noprefix

// Tells the waiting sentry thread. The host stamps the signal with our pid, which is why the sentry
// believes it. If the sentry has gone, so do we.
.macro	signal_sentry number
	mov	edi, CONSTANT(CONSTANTS_SENTRY_PID)
	mov	esi, ORDERS(ORDERS_WAITER)
	mov	edx, \number
	mov	eax, __NR_tgkill
	syscall
	test	rax, rax
	jnz	die
.endm

.macro	read_ticks
	rdtsc
	shl	rdx, 32
	or	rax, rdx
.endm

// A clone clears the parent-death signal. Should the sentry die before it is set again, the
// announcement fails.
.macro	announce
	mov	edi, 1				// PR_SET_PDEATHSIG
	mov	esi, 9				// SIGKILL
	mov	eax, __NR_prctl
	syscall
	test	rax, rax
	jnz	die
	signal_sentry SIGNAL_DONE
.endm

	.section .text.entry, "ax"
	.globl	image
	.hidden	image
image:
	.org	STUB_ENTRY_BOOT
	jmp	boot
	.org	STUB_ENTRY_SIGNAL
	jmp	on_signal
	.org	STUB_ENTRY_SIGRETURN
	.globl	sigreturn
sigreturn:
	mov	eax, __NR_rt_sigreturn
	syscall
	.org	STUB_PROLOGUE			// crossing.S goes on from here.

	.text
// The template comes here from the sentry's code. Guest threads inherit its registers, so it leaves
// nothing of the sentry's in them. rdi: an initial FpState. rax: the components to load from it.
boot:
	xor	edx, edx
	xrstor64 [rdi]
	.irp	name, eax, ebx, ecx, ebp, esp, r11d, r14d, r15d
	xor	\name, \name
	.endr
	wrfsbase rax
	wrgsbase rax
first_list:
	xor	r12d, r12d
	announce

wait:
	lea	rdi, ORDERS(ORDERS_SEQUENCE)
	cmp	[rdi], r12d
	jne	start_list
	xor	esi, esi			// FUTEX_WAIT
	mov	edx, r12d
	xor	r10d, r10d
	mov	eax, __NR_futex
	syscall
	jmp	wait

start_list:
	mov	r12d, [rdi]
	lea	r13, ORDERS(ORDERS_LIST)
next_order:
	mov	rax, [r13]
	mov	rdi, [r13 + 8]
	mov	rsi, [r13 + 16]
	mov	rdx, [r13 + 24]
	mov	r10, [r13 + 32]
	mov	r8, [r13 + 40]
	mov	r9, [r13 + 48]
	add	r13, ORDER_SIZE
	cmp	rax, ORDER_END
	je	done
	cmp	rax, ORDER_FORK
	je	fork
	cmp	rax, ORDER_THREAD
	je	thread
	cmp	rax, ORDER_COMPARE_EXCHANGE
	je	compare_exchange
	syscall
	cmp	rax, -4095
	jb	next_order
failed:
	neg	eax
	mov	REPORT(REPORT_ERROR), eax
	signal_sentry SIGNAL_FAILED
	jmp	wait
done:
	signal_sentry SIGNAL_DONE
// Orders come in runs, and waking a CPU takes longer than most of them. So stay, while no other
// thread wants this one. r14 is when that began, and r15 when the last yield did.
	cmp	dword ptr ORDERS(ORDERS_MAY_LINGER), 0
	je	wait
	read_ticks
	mov	r14, rax
linger:
	mov	r15, rax
	mov	eax, __NR_sched_yield
	syscall
	cmp	ORDERS(ORDERS_SEQUENCE), r12d
	jne	wait
	read_ticks
	lea	rdx, [r15 + LONE_YIELD_TICKS]
	cmp	rax, rdx
	ja	wait
	lea	rdx, [r14 + YIELD_TICKS]
	cmp	rax, rdx
	jb	linger
	jmp	wait

compare_exchange:
	mov	eax, esi
	lock cmpxchg [rdi], edx
	je	next_order
	jmp	failed

// A clone ends its list. If it works, it is the child that answers.
fork:
	mov	eax, __NR_clone
	syscall
	test	rax, rax
	js	failed
	jnz	wait
	lea	rdi, ORDERS(0)
	mov	esi, STUB_REPORT - STUB_ORDERS
	mov	edx, 1				// PROT_READ
	mov	r10d, 0x8011			// MAP_SHARED | MAP_FIXED | MAP_POPULATE
	mov	r8d, CONSTANT(CONSTANTS_MEMORY_FD)
	mov	eax, __NR_mmap
	syscall
	cmp	rax, rdi
	je	first_list
	jmp	die

thread:
	mov	eax, __NR_clone
	syscall
	test	rax, rax
	js	failed
	jnz	wait
	announce
	mov	edi, 1				// SECCOMP_SET_MODE_FILTER
	xor	esi, esi
	lea	rdx, CONSTANT(CONSTANTS_GUEST_FILTER)
	mov	eax, __NR_seccomp
	syscall
	test	rax, rax
	jnz	die
	// Only now may this thread touch writable memory.
	lea	rsp, [r9 + STUB_MAILBOX_SIZE]
	mov	rdi, r9
	call	start_guest_thread

die:
	mov	edi, 1
	mov	eax, __NR_exit
	syscall
	ud2

#ifdef __clang__
// Clang calls this to clear a struct, even in freestanding code.
	.globl	memset
	.hidden	memset
memset:
	mov	r8, rdi
	mov	eax, esi
	mov	rcx, rdx
	rep stosb
	mov	rax, r8
	ret
#endif

	.section .note.GNU-stack, "", @progbits
