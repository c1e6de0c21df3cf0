#include "tools/fuzz/machine/fiber.h"

#include <sanitizer/asan_interface.h>
#include <sys/mman.h>

#include <array>
#include <utility>
#include <vector>

#include "platform/base/arithmetic.h"
#include "platform/base/check.h"

// swapcontext would make a host call for the signal mask, which costs more than most syscalls here.
extern "C" void cordon_switch_stacks(void** saved, void* next);
extern "C" void cordon_start_fiber();
asm(R"(
  .pushsection .text
cordon_switch_stacks:
  .irp register, rbp, rbx, r12, r13, r14, r15
  push %\register
  .endr
  mov %rsp, (%rdi)
  mov %rsi, %rsp
  .irp register, r15, r14, r13, r12, rbx, rbp
  pop %\register
  .endr
  ret
cordon_start_fiber:
  .cfi_startproc
  .cfi_undefined rip
  mov %r12, %rdi
  call *%rbx
  .cfi_endproc
  .popsection
)");

namespace cordon::fuzz {
namespace {

// A real task has 1 MiB, and ASan's frames are larger.
constexpr size_t kStackSize = 3 * kMiB;

// What cordon_switch_stacks takes from a stack.
struct FirstFrame {
  std::array<void*, 3> r15_to_r13;
  Fiber* r12;
  void (*rbx)(Fiber*);
  void* rbp;
  void (*return_address)();
};

// Stacks are kept, since a new one would cost a page fault for each page that is used.
std::vector<MutableBytes>& spare_stacks() {
  static std::vector<MutableBytes> stacks;
  return stacks;
}

MutableBytes take_stack() {
  if (!spare_stacks().empty()) {
    const MutableBytes stack = spare_stacks().back();
    spare_stacks().pop_back();
    return stack;
  }
  constexpr size_t kGuardSize = kMiB;
  void* start = mmap(nullptr, kGuardSize + kStackSize, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  CHECK(start != MAP_FAILED && mprotect(start, kGuardSize, PROT_NONE) == 0);
  return {static_cast<std::byte*>(start) + kGuardSize, kStackSize};
}

}  // namespace

Fiber::Fiber(std::function<void()> body) : body_(std::move(body)), stack_(take_stack()) {
  // The last user's outermost frames never returned.
  ASAN_UNPOISON_MEMORY_REGION(stack_.last(kPageSize).data(), kPageSize);
  own_pointer_ = new (stack_.last(sizeof(FirstFrame) + 16).data())
      FirstFrame{.r12 = this, .rbx = enter, .return_address = cordon_start_fiber};
}

Fiber::~Fiber() { CHECK(is_done_); }

void Fiber::enter(Fiber* fiber) {
  __sanitizer_finish_switch_fiber(nullptr, &fiber->caller_stack_, &fiber->caller_stack_size_);
  std::exchange(fiber->body_, nullptr)();
  fiber->is_done_ = true;
  __sanitizer_start_switch_fiber(nullptr, fiber->caller_stack_, fiber->caller_stack_size_);
  cordon_switch_stacks(&fiber->own_pointer_, fiber->caller_pointer_);
  __builtin_trap();
}

void Fiber::resume() {
  void* fake_stack = nullptr;
  __sanitizer_start_switch_fiber(&fake_stack, stack_.data(), stack_.size());
  cordon_switch_stacks(&caller_pointer_, own_pointer_);
  __sanitizer_finish_switch_fiber(fake_stack, nullptr, nullptr);
  if (is_done_) spare_stacks().push_back(stack_);
}

void Fiber::suspend() {
  void* fake_stack = nullptr;
  __sanitizer_start_switch_fiber(&fake_stack, caller_stack_, caller_stack_size_);
  cordon_switch_stacks(&own_pointer_, caller_pointer_);
  __sanitizer_finish_switch_fiber(fake_stack, &caller_stack_, &caller_stack_size_);
}

}  // namespace cordon::fuzz
