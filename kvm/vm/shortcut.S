// The ring-3 code behind shortcut.h. This is data to the host, which copies it into the VM. It
// leaves the VM by `out`, which keeps rcx and r11. For a guest that is a fault. A kernel has the port,
// and so does not go by way of ring 0.
#include "kvm/vm/layout.h"

#define MAILBOX(offset) [rip + .Lstart + SYSTEM_MAILBOX - SYSTEM_SHORTCUT + offset]
// In the order of Registers.
#define SAVED(index) MAILBOX(8 * index)
#define RDX 12
#define RAX 13
#define RSP 15
#define RFLAGS 17
#define GS_SELECTOR MAILBOX(8 * 18 + 2)
#define FS_SELECTOR MAILBOX(8 * 18 + 4)
#define FS_BASE 19
#define GS_BASE 20

.macro	export name
	.globl	cordon_shortcut_\name
cordon_shortcut_\name:
.endm
.macro	read_ticks
	rdtsc
	shl	rdx, 32
	or	rax, rdx
.endm

	.intel_syntax noprefix
	.section .rodata
	export	start
.Lstart:
	mov	r11, rcx
// From here on r11 has the address of the syscall instruction.
	mov	ecx, ds
	lea	ecx, [rcx - SHORTCUT_BADGE]
	jrcxz	1f
	export	alone
.Lalone:
	out	0, al
1:	mov	ecx, MAILBOX(SHORTCUT_IS_ATTENDED)
	jrcxz	.Lalone
	.set	index, 0
	.irp	name, r8, r9, r10, r11, r12, r13, r14, r15, rdi, rsi, rbp, rbx, rdx, rax, rcx, rsp, r11
	mov	SAVED(index), \name
	.set	index, index + 1
	.endr
	mov	word ptr GS_SELECTOR, gs
	mov	word ptr FS_SELECTOR, fs
	rdfsbase rcx
	mov	SAVED(FS_BASE), rcx
	rdgsbase rcx
	mov	SAVED(GS_BASE), rcx
	mov	rcx, rsp
// And rcx has the stack pointer.
	export	borrowing
	lea	rsp, MAILBOX(8 * RFLAGS + 8)
	pushfq
	mov	dword ptr MAILBOX(SHORTCUT_STATE), SHORTCUT_ASKED
// And the guest's registers are in the mailbox.
	export	waiting
	read_ticks
	lea	rcx, [rax + SHORTCUT_PATIENCE_TICKS]
2:	cmp	dword ptr MAILBOX(SHORTCUT_STATE), SHORTCUT_ANSWERED
	je	4f
	cmp	dword ptr MAILBOX(SHORTCUT_IS_ATTENDED), 0
	je	3f
	pause
	read_ticks
	cmp	rax, rcx
	jb	2b
3:	out	0, al
4:	mov	rax, SAVED(RAX)
	mov	rdx, SAVED(RDX)
	lea	rcx, [r11 + 2]
	mov	r11, SAVED(RFLAGS)
	popfq
	mov	rsp, SAVED(RSP)
	jmp	rcx
	export	end

	.section .note.GNU-stack, "", @progbits
