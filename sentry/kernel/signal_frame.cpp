#include "sentry/kernel/signal_frame.h"

#include "sentry/kernel/task.h"

namespace cordon::sentry {
namespace {

// The part of Registers that a frame holds.
constexpr size_t kSavedRegistersSize = offsetof(Registers, fs_base);

struct UserContext {
  uint64_t flags;
  uint64_t link;
  SignalStack stack;
  std::array<std::byte, kSavedRegistersSize> registers;
  uint64_t error_code;
  uint64_t trap_number;
  SignalSet old_mask;
  Address fault_address;
  Address fp_state;
  std::array<uint64_t, 8> reserved;
  SignalSet blocked;
};
static_assert(sizeof(UserContext) == 304);

struct Frame {
  Address return_address;
  UserContext context;
  PaddedSignalInfo info;
};

constexpr uint64_t kRedZone = 128;
constexpr uint64_t kMinStackSize = 2048;
constexpr uint64_t kContextFlags = 7;  // Has XSAVE state, has SS, and SS is to be restored.
constexpr uint64_t kUserFlags = 0x50dd5;
constexpr uint64_t kFlagsClearedForHandler = 0x10500;  // Trap, direction and resume.

const FpLayout& fp_layout(const Task& task) { return task.kernel().platform().layout().fp; }

// Stacks grow down, so the end belongs to one and the base does not.
bool lies_on(const SignalStack& stack, uint64_t pointer) {
  return pointer > stack.base.value && pointer - stack.base.value <= stack.size;
}

bool is_on_signal_stack(const Task& task) {
  const SignalStack& stack = task.signals.stack;
  return (stack.flags & SignalStack::kAutoDisarm) == 0 && lies_on(stack, task.registers.rsp);
}

Result<FpState> read_fp_state(const Task& task, Address address) {
  FpState state;
  if (address.is_null()) return state;
  if (address.value % 16 != 0) return Errno{EFAULT};
  const FpLayout& layout = fp_layout(task);
  const MutableBytes bytes = mutable_bytes_of(state);
  const bool read_whole =
      task.copy_in(address, bytes.first(layout.size + sizeof FpState::kEndMark)).ok();
  if (!read_whole) TRY(task.copy_in(address, bytes.first(FpState::kLegacySize)));

  // Without its marks, only the part that FXSAVE writes counts.
  const FpState::Description& description = state.description;
  if (read_whole && description.start_mark == FpState::kStartMark &&
      description.size <= layout.size &&
      load<uint32_t>(bytes, description.size) == FpState::kEndMark) {
    if (!state.loadable(layout)) return Errno{EFAULT};
    state.features_in_use &= description.features;
  } else {
    state.features_in_use = FpState::kLegacyFeatures;
    state.must_be_zero = {};
  }
  if (!state.loadable(layout)) return Errno{EFAULT};
  return state;
}

}  // namespace

Result<void> push_signal_frame(Task& task, const SignalInfo& info, const SignalAction& action) {
  if ((action.flags & SignalAction::kHasRestorer) == 0) return Errno{EFAULT};
  Registers& registers = task.registers;
  const SignalStack stack = task.signals.stack;
  const bool nested = is_on_signal_stack(task);
  const bool switching = (action.flags & SA_ONSTACK) != 0 && stack.size != 0 && !nested;
  const uint64_t top = switching ? stack.base.value + stack.size : registers.rsp - kRedZone;
  const size_t fp_size = fp_layout(task).size + sizeof FpState::kEndMark;
  const Address fp_address{align_down(top - fp_size, alignof(FpState))};
  // Aligned as just after a call.
  const Address address{align_down(fp_address.value - sizeof(Frame), 16) - 8};
  if ((nested || switching) && !lies_on(stack, address.value)) return Errno{EFAULT};

  const SignalSet mask = task.signals.saved.value_or(task.signals.blocked);
  Frame frame{.return_address = action.restorer,
              .context = {.flags = kContextFlags,
                          .stack = stack,
                          .error_code = task.last_fault.error_code,
                          .trap_number = task.last_fault.trap_number,
                          .old_mask = mask,
                          .fault_address = task.last_fault.address,
                          .fp_state = fp_address,
                          .blocked = mask},
              .info = {info}};
  copy_bytes(frame.context.registers, bytes_of(registers));
  FpState fp;
  task.context().save_fp(fp);
  fp.mark(fp_layout(task));

  std::array<std::byte, sizeof(Frame) + 32 + sizeof(FpState)> image{};
  copy_bytes(image, bytes_of(frame));
  copy_bytes(std::span(image).subspan(fp_address - address), bytes_of(fp));
  TRY(task.copy_out(address, std::span(image).first(fp_address - address + fp_size)));

  if ((stack.flags & SignalStack::kAutoDisarm) != 0) task.signals.stack = {};
  task.context().load_fp(FpState{});
  registers.rip = action.handler.value;
  registers.rsp = address.value;
  registers.rdi = static_cast<uint64_t>(info.number);
  registers.rsi = address.value + offsetof(Frame, info);
  registers.rdx = address.value + offsetof(Frame, context);
  registers.rax = 0;
  registers.rflags &= ~kFlagsClearedForHandler;
  registers.cs = kUserCodeSegment;
  registers.ss = kUserStackSegment;
  return {};
}

void set_registers(Task& task, Registers wanted) {
  wanted.rflags = (task.registers.rflags & ~kUserFlags) | (wanted.rflags & kUserFlags);
  wanted.cs |= 3;
  wanted.ss |= 3;
  task.registers = wanted;
}

Result<void> pop_signal_frame(Task& task) {
  Registers registers = task.registers;
  UserContext context{};
  TRY(task.copy_in({registers.rsp}, mutable_bytes_of(context)));
  set_blocked_signals(task, context.blocked);

  copy_bytes(mutable_bytes_of(registers), context.registers);
  set_registers(task, registers);
  task.call_number = -1;
  task.context().load_fp(TRY(read_fp_state(task, context.fp_state)));
  // Linux too keeps the present stack if the saved one is refused.
  ignore(set_signal_stack(task, context.stack));
  return {};
}

SignalStack get_signal_stack(const Task& task) {
  SignalStack stack = task.signals.stack;
  stack.flags &= SignalStack::kAutoDisarm;
  if (stack.size == 0) stack.flags |= SS_DISABLE;
  if (is_on_signal_stack(task)) stack.flags |= SS_ONSTACK;
  return stack;
}

Result<void> set_signal_stack(Task& task, const SignalStack& stack) {
  if (is_on_signal_stack(task)) return Errno{EPERM};
  const uint32_t mode = stack.flags & ~SignalStack::kAutoDisarm;
  if (mode != 0 && mode != SS_ONSTACK && mode != SS_DISABLE) return Errno{EINVAL};
  if (mode == SS_DISABLE) {
    task.signals.stack = {.flags = stack.flags};
    return {};
  }
  if (stack.size < kMinStackSize) return Errno{ENOMEM};
  task.signals.stack = {.base = stack.base, .flags = stack.flags, .size = stack.size};
  return {};
}

uint64_t signal_frame_size(const Task& task) {
  return align_up(sizeof(Frame) + 24 + alignof(FpState) + fp_layout(task).size + 4, 16);
}

}  // namespace cordon::sentry
