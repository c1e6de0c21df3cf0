// The stub's region: the top 4 GiB of every guest address space. Shared with assembly.
//
//   code        read, execute    control.S, crossing.S and guest_thread.cpp
//   seats       read, execute    from a thread's badge to its mailbox; see pages.h
//   constants   read, execute    filled in once, before the template starts
//   vDSO        read, execute
//   orders      read             written by the sentry, carried out by the control thread
//   report      read, write      what the control thread says back; the guest can forge it
//   host vDSO                    the host's code and data for reading clocks
//   mailboxes   read, write      one for each guest thread
#pragma once

// The guest threads' filter tells the stub's calls from the guest's by the high half of this.
#define STUB_BASE 0x7fff00000000

#define STUB_SEATS 0x1000
#define STUB_CONSTANTS 0x4000
#define STUB_VDSO 0x5000
#define STUB_ORDERS 0x7000
#define STUB_REPORT 0x8000
#define STUB_HOST_VDSO 0x9000
#define STUB_MAILBOXES 0x40000
#define STUB_MAILBOX_SIZE 0x8000

// Where code starts, from the start of the region.
#define STUB_ENTRY_BOOT 0
#define STUB_ENTRY_SIGNAL 8
#define STUB_ENTRY_SIGRETURN 16
#define STUB_PROLOGUE 32  // Not run here, but copied.
#define STUB_PROLOGUE_SIZE 39
#define STUB_ENTRY_SHORTCUT 80

// Offsets in Seats, Constants, OrderPage, Report and Mailbox.
#define SEATS_MAILBOXES 0x2000
#define CONSTANTS_SENTRY_PID 8
#define CONSTANTS_MEMORY_FD 12
#define CONSTANTS_GUEST_FILTER 16
#define ORDERS_SEQUENCE 0
#define ORDERS_WAITER 4
#define ORDERS_MAY_LINGER 8
#define ORDERS_LIST 64
#define ORDER_SIZE 56
#define REPORT_ERROR 0
#define MAILBOX_IS_RECALLED 32
#define MAILBOX_REGISTERS 88

// In ticks of the time-stamp counter, whose true rate is near enough on any machine. See handoff.h.
#define MICROSECOND_TICKS 2500
#define LONE_YIELD_TICKS (3 * MICROSECOND_TICKS)
#define YIELD_TICKS (300 * MICROSECOND_TICKS)

// An order is a host syscall, or one of these.
#define ORDER_END (-1)               // Reports success.
#define ORDER_FORK (-2)              // Clone's arguments; the sixth is the child's order page.
#define ORDER_THREAD (-3)            // Clone's arguments; the sixth is the child's mailbox.
#define ORDER_COMPARE_EXCHANGE (-4)  // Address, expected, desired. Fails if the word differs.

// What the control thread, or a new child, sends the waiting sentry thread. These are real-time
// signals, so that they queue.
#define SIGNAL_DONE 40
#define SIGNAL_FAILED 41
