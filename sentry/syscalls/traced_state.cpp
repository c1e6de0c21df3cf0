#include "sentry/syscalls/traced_state.h"

#include <elf.h>

#include <linux/audit.h>
#include <linux/capability.h>
#include <linux/ptrace.h>

#include "sentry/abi/ptrace.h"
#include "sentry/kernel/signal_frame.h"
#include "sentry/kernel/tracee.h"
#include "sentry/mm/memory.h"
#include "sentry/syscalls/arguments.h"

namespace cordon::sentry {
namespace {

using Image = std::vector<std::byte>;

UserRegisters registers_of(const Task& task) {
  const Registers& r = task.registers;
  return {r.r15, r.r14, r.r13,    r.r12, r.rbp, r.rbx,     r.r11,     r.r10,
          r.r9,  r.r8,  r.rax,    r.rcx, r.rdx, r.rsi,     r.rdi,     task.call_number,
          r.rip, r.cs,  r.rflags, r.rsp, r.ss,  r.fs_base, r.gs_base, 0,
          0,     r.fs,  r.gs};
}

// The data segments' selectors cannot be changed.
Result<void> set_registers(Task& task, const UserRegisters& r) {
  const auto is_of_user = [](uint64_t selector) { return (selector & 3) == 3; };
  if (r.fs_base >= kUserSpaceEnd.value || r.gs_base >= kUserSpaceEnd.value || !is_of_user(r.cs) ||
      !is_of_user(r.ss)) {
    return Errno{EIO};
  }
  set_registers(task, Registers{r.r8,
                                r.r9,
                                r.r10,
                                r.r11,
                                r.r12,
                                r.r13,
                                r.r14,
                                r.r15,
                                r.rdi,
                                r.rsi,
                                r.rbp,
                                r.rbx,
                                r.rdx,
                                r.rax,
                                r.rcx,
                                r.rsp,
                                r.rip,
                                r.rflags,
                                static_cast<uint16_t>(r.cs),
                                task.registers.gs,
                                task.registers.fs,
                                static_cast<uint16_t>(r.ss),
                                r.fs_base,
                                r.gs_base});
  task.call_number = r.call_number;
  return {};
}

const FpLayout& fp_layout(const Task& task) { return task.kernel().platform().layout().fp; }

// An XSAVE image, as a debugger expects it.
FpState fp_of(const Task& task) {
  FpState state = task.tracee->fp();
  // A debugger may read the bytes of a component without looking at whether it is in use.
  if ((state.features_in_use & 1) == 0) {
    state.x87_control = FpState().x87_control;
    state.x87_status = {};
    std::fill_n(state.x87_and_sse.begin(), 128, 0);
  }
  if ((state.features_in_use & 2) == 0)
    std::fill(state.x87_and_sse.begin() + 128, state.x87_and_sse.end(), 0);
  // In place of a signal frame's description is the set of the components that there are.
  state.description = {};
  copy_bytes(mutable_bytes_of(state.description), bytes_of(fp_layout(task).features));
  return state;
}

Result<Image> read_set(const Task& target, uint64_t kind) {
  const auto image = [](Bytes bytes) { return Image(bytes.begin(), bytes.end()); };
  switch (kind) {
    case NT_PRSTATUS: return image(bytes_of(registers_of(target)));
    case NT_PRFPREG: return image(bytes_of(fp_of(target)).first(FpState::kLegacySize));
    case NT_X86_XSTATE: return image(bytes_of(fp_of(target)).first(fp_layout(target).size));
    default: return Errno{EINVAL};
  }
}

// `bytes` take the place of the start of the set.
Result<void> write_set(Task& target, uint64_t kind, Bytes bytes) {
  if (kind == NT_PRSTATUS) {
    UserRegisters registers = registers_of(target);
    copy_bytes(mutable_bytes_of(registers), bytes);
    return set_registers(target, registers);
  }
  FpState state = fp_of(target);
  copy_bytes(mutable_bytes_of(state), bytes);
  if (kind == NT_PRFPREG) state.features_in_use |= FpState::kLegacyFeatures;
  if (!state.loadable(fp_layout(target))) return Errno{EINVAL};
  target.tracee->set_fp(state);
  return {};
}

// Gives how much of the buffer was used.
Result<size_t> transfer_set(const Task& task, Task& target, uint64_t kind, Iovec buffer,
                            bool writes) {
  Image image = TRY(read_set(target, kind));
  if (buffer.size % sizeof(uint64_t) != 0) return Errno{EINVAL};
  image.resize(std::min(image.size(), buffer.size));
  TRY(writes ? task.copy_in(buffer.base, image) : task.copy_out(buffer.base, image));
  if (writes) TRY(write_set(target, kind, image));
  return image.size();
}

Result<void> access_set(const Task& task, Task& target, uint64_t kind, InOut<Iovec> where,
                        bool writes) {
  Iovec buffer = TRY(where.in().read(task));
  buffer.size = TRY(transfer_set(task, target, kind, buffer, writes));
  return where.out().write(task, buffer);
}

Result<uint64_t> peek_user(const Task& target, uint64_t offset) {
  if (offset % sizeof(uint64_t) != 0 || offset >= kUserAreaSize) return Errno{EIO};
  return load<uint64_t>(bytes_of(registers_of(target)), offset).value_or(0);
}

// There are no hardware breakpoints, so a debug register can only be cleared.
Result<void> poke_user(Task& target, uint64_t offset, uint64_t value) {
  TRY(peek_user(target, offset));
  if (offset >= kFirstDebugRegister && value == 0) return {};
  if (offset >= sizeof(UserRegisters)) return Errno{EIO};
  UserRegisters registers = registers_of(target);
  copy_bytes(mutable_bytes_of(registers).subspan(offset), bytes_of(value));
  return set_registers(target, registers);
}

// A word may lie across two pages.
Result<void> access_word(Task& task, const Task& target, Address address, uint64_t& word,
                         bool writes) {
  const std::shared_ptr<Memory> memory = target.resources.memory;
  const Process::Settings& settings = target.process().settings;
  // It may have run a program that the tracer cannot read.
  if (!settings.dumpable &&
      !target.tracee->terms.authority->has_in(*settings.home_users, CAP_SYS_PTRACE))
    return Errno{EIO};
  for (MutableBytes rest = mutable_bytes_of(word); !rest.empty();) {
    const MutableBytes part =
        rest.first(std::min(rest.size(), kPageSize - address.value % kPageSize));
    if (!(writes ? memory->force_write(task, address, part)
                 : memory->force_read(task, address, part))
             .ok())
      return Errno{EIO};
    address = address + part.size();
    rest = rest.subspan(part.size());
  }
  return {};
}

Result<uint64_t> peek_signals(const Task& task, const Task& target, In<SignalSelection> in,
                              Out<PaddedSignalInfo> out) {
  const auto [first, flags, count] = TRY(in.read(task));
  if (flags > PTRACE_PEEKSIGINFO_SHARED || count < 0) return Errno{EINVAL};
  const auto queued = (flags != 0 ? target.process().pending : target.signals.pending).queued();
  uint64_t done = 0;
  for (; std::cmp_less(done, count) && first < queued.size() - done; ++done)
    TRY(out[done].write(task, {queued[first + done]}));
  return done;
}

Result<uint64_t> describe_call(const Task& task, const Task& target, Iovec out) {
  using Place = Tracee::Stop::Place;
  const Tracee::Stop& stop = target.tracee->stop();
  const Registers& r = target.registers;
  const bool is_marked = (target.tracee->terms.options & PTRACE_O_TRACESYSGOOD) != 0;
  const bool is_by_filter = stop.info && stop.info->code == (SIGTRAP | PTRACE_EVENT_SECCOMP << 8);
  TracedCall call{PTRACE_SYSCALL_INFO_NONE, AUDIT_ARCH_X86_64, r.rip, r.rsp};
  size_t size = offsetof(TracedCall, details);
  if (is_by_filter || (is_marked && stop.place == Place::kCallEntry)) {
    call.stop = is_by_filter ? PTRACE_SYSCALL_INFO_SECCOMP : PTRACE_SYSCALL_INFO_ENTRY;
    call.details = {static_cast<uint64_t>(target.call_number),
                    r.rdi,
                    r.rsi,
                    r.rdx,
                    r.r10,
                    r.r8,
                    r.r9,
                    stop.message};
    size += 7 * sizeof(uint64_t) + (is_by_filter ? sizeof(uint32_t) : 0);
  } else if (is_marked && stop.place == Place::kCallExit) {
    call.stop = PTRACE_SYSCALL_INFO_EXIT;
    call.details = {r.rax, r.rax >= static_cast<uint64_t>(-4095) ? 1U : 0U};
    size += sizeof(uint64_t) + 1;
  }
  TRY(task.copy_out(out.base, bytes_of(call).first(std::min(size, out.size))));
  return size;
}

// The requests that have no result.
Result<void> access(Task& task, Task& target, int64_t request, Address address, Address data) {
  Tracee::Stop& stop = target.tracee->stop();
  uint64_t word = data.value;
  switch (request) {
    case PTRACE_PEEKTEXT:
    case PTRACE_PEEKDATA:
      TRY(access_word(task, target, address, word, false));
      return Out<uint64_t>{data}.write(task, word);
    case PTRACE_POKETEXT:
    case PTRACE_POKEDATA: return access_word(task, target, address, word, true);
    case PTRACE_PEEKUSR:
      return Out<uint64_t>{data}.write(task, TRY(peek_user(target, address.value)));
    case PTRACE_POKEUSR: return poke_user(target, address.value, word);
    case PTRACE_GETREGS:
    case PTRACE_SETREGS:
      TRY(transfer_set(task, target, NT_PRSTATUS, {data, sizeof(UserRegisters)},
                       request == PTRACE_SETREGS));
      return {};
    case PTRACE_GETFPREGS:
    case PTRACE_SETFPREGS:
      TRY(transfer_set(task, target, NT_PRFPREG, {data, FpState::kLegacySize},
                       request == PTRACE_SETFPREGS));
      return {};
    case PTRACE_GETREGSET:
    case PTRACE_SETREGSET:
      return access_set(task, target, address.value, {data}, request == PTRACE_SETREGSET);
    case PTRACE_GETEVENTMSG: return Out<uint64_t>{data}.write(task, stop.message);
    case PTRACE_GETSIGINFO:
      if (!stop.info) return Errno{EINVAL};
      return Out<PaddedSignalInfo>{data}.write(task, {*stop.info});
    case PTRACE_SETSIGINFO:
      if (!stop.info) return Errno{EINVAL};
      stop.info = TRY(In<SignalInfo>{data}.read(task));
      return {};
    case PTRACE_GETSIGMASK:
    case PTRACE_SETSIGMASK:
      if (address.value != sizeof(SignalSet)) return Errno{EINVAL};
      if (request == PTRACE_GETSIGMASK)
        return Out<SignalSet>{data}.write(task,
                                          target.signals.saved.value_or(target.signals.blocked));
      set_blocked_signals(target, TRY(In<SignalSet>{data}.read(task)));
      target.signals.saved.reset();
      return {};
    default: return Errno{EIO};
  }
}

}  // namespace

Result<uint64_t> access_traced_state(Task& task, Task& target, int64_t request, Address address,
                                     Address data) {
  if (request == PTRACE_PEEKSIGINFO) return peek_signals(task, target, {address}, {data});
  if (request == PTRACE_GET_SYSCALL_INFO) return describe_call(task, target, {data, address.value});
  TRY(access(task, target, request, address, data));
  return 0U;
}

}  // namespace cordon::sentry
