#include "kvm/vm/shortcut.h"

extern "C" const std::byte cordon_shortcut_start[], cordon_shortcut_alone[],
    cordon_shortcut_borrowing[], cordon_shortcut_waiting[], cordon_shortcut_end[];

namespace cordon::kvm::shortcut {
namespace {

constexpr uint64_t kSyscallSize = 2;
constexpr uint64_t kResumeFlag = 0x10000;  // A fault sets it.

Address address_of(const std::byte* label) {
  return kEntry +
         (reinterpret_cast<uint64_t>(label) - reinterpret_cast<uint64_t>(cordon_shortcut_start));
}

void execute_syscall_at(uint64_t site, Registers& registers) {
  registers.rip = registers.rcx = site + kSyscallSize;
  registers.r11 = registers.rflags &= ~kResumeFlag;
  registers.cs = kUserCodeSegment;
  registers.ss = kUserStackSegment;
}

}  // namespace

Registers Mailbox::read_call() const {
  Registers copy = registers;
  // The compiler may not go back to the mailbox for any of it.
  asm volatile("" : "+m"(copy));
  execute_syscall_at(copy.rip, copy);
  return copy;
}

Bytes code() { return {cordon_shortcut_start, address_of(cordon_shortcut_end) - kEntry}; }

bool is_on_its_way(Address at) {
  return Range{kEntry, address_of(cordon_shortcut_waiting)}.contains(at);
}

bool is_at_port(Address at) {
  constexpr uint64_t kOutSize = 2;
  const Address out = address_of(cordon_shortcut_alone);
  return at == out || at == out + kOutSize;
}

void complete_call(Registers& registers) {
  const Address at{registers.rip};
  if (at >= address_of(cordon_shortcut_borrowing)) registers.rsp = registers.rcx;
  execute_syscall_at(at == kEntry ? registers.rcx : registers.r11, registers);
}

bool is_waiting(const Registers& registers) {
  return Range{address_of(cordon_shortcut_waiting), address_of(cordon_shortcut_end)}.contains(
      Address{registers.rip});
}

}  // namespace cordon::kvm::shortcut
