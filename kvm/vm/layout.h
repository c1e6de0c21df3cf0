// The system region: the top 4 GiB of the lower half of every address space. Shared with assembly.
//
//   clock, vDSO   ring 3: read, and execute the latter
//   shortcut      ring 3: read, execute      shortcut.S
//   code          ring 0: read, execute      ring0.S
//   descriptors   ring 0: read               the GDT and the IDT
//   vCPUs         ring 0: read, write        a page for each, with its TSS and stacks
//   tables        ring 0: read, write        a window on every page table
//   mailbox       ring 3: read, write        each address space's own, once it has needed one
//   rewriter      only in the rewriter's own address space, where ring 3 has the window too
#pragma once

#define SYSTEM_BASE 0x7fff00000000
#define SYSTEM_CLOCK (SYSTEM_BASE + 0x1000)
#define SYSTEM_VDSO (SYSTEM_BASE + 0x2000)
#define SYSTEM_VDSO_END (SYSTEM_BASE + 0x4000)
#define SYSTEM_SHORTCUT (SYSTEM_BASE + 0x4000)
#define SYSTEM_CODE (SYSTEM_BASE + 0x10000)
#define SYSTEM_DESCRIPTORS (SYSTEM_BASE + 0x11000)
#define SYSTEM_VCPUS (SYSTEM_BASE + 0x100000)
#define SYSTEM_TABLES (SYSTEM_BASE + 0x40000000)
#define SYSTEM_MAILBOX (SYSTEM_BASE + 0x80000000)
#define SYSTEM_REWRITER_CODE (SYSTEM_BASE + 0xc0000000)
#define SYSTEM_REWRITER_LIST (SYSTEM_BASE + 0xc0001000)

// The code starts with a door for each way into ring 0. An exception's door is its vector.
#define DOOR_SYSCALL 32
#define DOOR_SYSCALL32 33
#define DOOR_INT80 34
#define DOOR_COUNT 35

#define MAX_VCPUS 256

// The most page-table entries that ring 0 rewrites on its way to the guest.
#define MAX_INLINE_REWRITES 16

// See shortcut.h.
#define SHORTCUT_BADGE 0x28
#define SHORTCUT_STATE 168
#define SHORTCUT_IS_ATTENDED 172
#define SHORTCUT_ASKED 1
#define SHORTCUT_ANSWERED 2
// About 200 us. In a microVM an answer takes an exit or two of the sentry's own.
#define SHORTCUT_PATIENCE_TICKS 500000
