// A way to make a syscall without leaving the VM: the thread puts its registers in its address
// space's mailbox, and spins while another host thread works out the answer.
//
// One thread of an address space may do that at a time. It is told so by a badge in %ds, which
// 64-bit code ignores. Any other leaves the VM at once, and so does that one if it waits too long.
#pragma once

#include <atomic>

#include "kvm/vm/layout.h"
#include "platform/base/address.h"
#include "platform/base/bytes.h"
#include "platform/base/cpu_state.h"

namespace cordon::kvm::shortcut {

inline constexpr Address kEntry{SYSTEM_SHORTCUT};

// Every thread of the address space can write all of this at any time.
struct Mailbox {
  enum State : uint32_t { kEmpty, kAsked = SHORTCUT_ASKED, kAnswered = SHORTCUT_ANSWERED };

  Registers registers;  // The answer goes in rax.
  std::atomic<State> state;
  std::atomic<uint32_t> is_attended;  // If not, waiting is in vain.

  // The registers, as the syscall instruction would have left them.
  [[nodiscard]] Registers read_call() const;
};
static_assert(offsetof(Mailbox, state) == SHORTCUT_STATE);
static_assert(offsetof(Mailbox, is_attended) == SHORTCUT_IS_ATTENDED);

Bytes code();

// Whether a thread there has yet to ask.
bool is_on_its_way(Address at);
// Whether it is at the instruction by which such a thread leaves the VM, or just past that.
bool is_at_port(Address at);
// For such a thread. Gives it the registers that the syscall instruction would have.
void complete_call(Registers& registers);
// Whether it has asked, and has yet to get back to the guest's code.
bool is_waiting(const Registers& registers);

}  // namespace cordon::kvm::shortcut
