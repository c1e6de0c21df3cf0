// A vCPU's own page in the VM. Only ring 0 can reach it.
#pragma once

#include "kvm/vm/ring0.h"
#include "kvm/vm/vcpu.h"

namespace cordon::kvm {

// What the CPU pushes for a trap, and pops for `iretq`.
struct TrapFrame {
  uint64_t error_code;  // Only some exceptions have one.
  uint64_t rip, cs, rflags, rsp, ss;
};

struct TaskSegment {
  std::array<uint32_t, 25> words{};
  uint16_t unused = 0;
  uint16_t port_map = sizeof(TaskSegment);  // Past the end, so that all ports are closed.
  uint32_t all_but_port_0 = ~uint32_t{1};

  void allow_port(bool is_open) {
    port_map = is_open ? offsetof(TaskSegment, all_but_port_0) : sizeof(TaskSegment);
  }

  void set_stack(ring0::Stack stack, Address top) {
    words[7 + 2U * stack] = static_cast<uint32_t>(top.value);
    words[8 + 2U * stack] = static_cast<uint32_t>(top.value >> 32);
  }
};
static_assert(sizeof(TaskSegment) == 108);

struct Vcpu::Page {
  // The stack for the way out, in the order that ring0.S pops it.
  struct Departure {
    std::array<uint64_t, MAX_INLINE_REWRITES> entries;
    uint64_t root, rax;
    uint64_t rip, cs, rflags, rsp, ss;
  };

  alignas(16) TrapFrame trap;
  alignas(16) TrapFrame debug;
  Departure departure;
  TaskSegment task;
};

}  // namespace cordon::kvm
