#include "kvm/platform/runner.h"

#include "kvm/platform/faults.h"
#include "platform/base/defer.h"

namespace cordon::kvm {

using platform::Stop;
using Exit = Vcpu::Exit;

void Runner::kill() {
  killed_ = true;
  rider_.recall();
}

void Runner::load_fp(const FpState& state) {
  if (state.loadable(vm_.machine.fp_layout())) {
    rider_.load_fp(state);
  } else {
    kill();
  }
}

void Runner::set_chauffeured(bool is_chauffeured) {
  has_badge_ = is_chauffeured;
  rider_.change_thread(is_chauffeured ? 2 : 1);
}

Stop Runner::run(Registers& registers) {
  meter_.start();
  const Defer stop_meter([&] { meter_.stop(); });
  HostFaults host_faults;
  for (;;) {
    const bool recalled = rider_.answer_recall();
    if (dead()) return {Stop::Reason::kDied};
    if (recalled) return {Stop::Reason::kInterrupted};
    const std::optional<Stop> stop =
        handle(corrected(run_once(registers), registers), registers, host_faults);
    if (stop) return dead() ? Stop{Stop::Reason::kDied} : *stop;
  }
}

Exit Runner::run_once(Registers& registers) {
  Vcpu* vcpu = rider_.board();
  if (vcpu == nullptr) return {Exit::Reason::kTurnedBack};
  const Defer alight([&] { rider_.alight(); });
  for (;;) {
    if (const std::optional<Exit> exit = try_entry(*vcpu, registers)) return *exit;
    vm_.exits.fetch_add(1, std::memory_order_relaxed);
    if (!vm_.rewriter.shorten_log(*vcpu).ok()) return {Exit::Reason::kBroken};
  }
}

// Nothing if the log of stale entries is too long. The order matters: once the vCPU has entered the
// address space, any change that is not in the log yet will kick it, and so will any recall.
std::optional<Exit> Runner::try_entry(Vcpu& vcpu, Registers& registers) {
  const uint64_t version = memory_.occupancy().enter(vcpu);
  const Defer leave([&] { memory_.occupancy().leave(vcpu); });
  if (rider_.recalled() || dead()) return Exit{Exit::Reason::kTurnedBack};
  const std::optional<TablePool::Backlog> backlog = vm_.tables.short_backlog();
  if (!backlog) return std::nullopt;

  const auto entries = std::span(backlog->entries).first(backlog->count);
  const Exit exit = vcpu.run(
      registers, {memory_.root(), version, entries, has_badge_, memory_.rank() == Rank::kKernel});
  vm_.exits.fetch_add(1, std::memory_order_relaxed);
  if (exit.reached_guest() && !entries.empty()) vm_.tables.confirm(backlog->end);
  return exit;
}

// KVM's emulator takes `int` for an invalid instruction, which no CPU does. Some hosts (PVM) use
// it.
Exit Runner::corrected(const Exit& exit, Registers& registers) {
  constexpr uint8_t kInt3 = 0xcc;
  constexpr uint8_t kInt = 0xcd;
  if (exit.exception.vector != Exception::kInvalidOpcode) return exit;
  std::array<uint8_t, 2> code{};
  memory_.read({registers.rip}, mutable_bytes_of(code));
  if (code[0] != kInt && code[0] != kInt3) return exit;

  const uint64_t vector = code[0] == kInt ? code[1] : uint64_t{Exception::kBreakpoint};
  if (!Exception::is_open_to_guest(vector)) {
    return {Exit::Reason::kException, {Exception::kProtection, vector * 8 + 2}};
  }
  registers.rip += code[0] == kInt ? 2 : 1;
  if (vector == Exception::kOldSyscall) return {Exit::Reason::kSyscall32};
  return {Exit::Reason::kException, {vector}};
}

std::optional<Stop> Runner::handle(const Exit& exit, Registers& registers,
                                   HostFaults& host_faults) {
  // Another thread may have forgotten the files just before, but hardly so often.
  constexpr int kMaxUnexplained = 16;
  const auto number = static_cast<int32_t>(registers.rax);
  const auto fault = [&](const Exception& exception) {
    const auto fp_state = [&] {
      FpState state;
      save_fp(state);
      return state;
    };
    return Stop{.reason = Stop::Reason::kFault,
                .fault = name_fault(exception, registers, fp_state)};
  };

  if (exit.reached_guest() && shortcut::is_on_its_way({registers.rip})) {
    shortcut::complete_call(registers);
    return Stop{.reason = Stop::Reason::kSyscall, .syscall_number = number, .took_shortcut = true};
  }
  switch (exit.reason) {
    case Exit::Reason::kSyscall: return Stop{Stop::Reason::kSyscall, number};
    case Exit::Reason::kSyscall32: return Stop{Stop::Reason::kForeignSyscall, number};
    case Exit::Reason::kException:
      if (exit.exception.vector != Exception::kPageFault) return fault(exit.exception);
      return handle_page_fault(exit.exception, host_faults.reach);
    case Exit::Reason::kRefused: return fault({Exception::kProtection});
    case Exit::Reason::kLostAccess:
      // KVM gives only the physical address.
      return Stop{.reason = Stop::Reason::kFault,
                  .fault = name_page_fault({Exception::kPageFault}, Errno{EFAULT})};
    case Exit::Reason::kKicked:
    case Exit::Reason::kTurnedBack: return std::nullopt;
    case Exit::Reason::kHostFault:
      // Some file has lost a page. The guest will now fault on it in the ordinary way.
      host_faults.reach = VirtualMemory::Reach::kExact;
      if (memory_.forget_files() || ++host_faults.unexplained < kMaxUnexplained)
        return std::nullopt;
      break;
    case Exit::Reason::kBroken: break;
  }
  killed_ = true;
  return std::nullopt;
}

std::optional<Stop> Runner::handle_page_fault(const Exception& fault, VirtualMemory::Reach reach) {
  using Touch = VirtualMemory::Touch;
  Touch touch = Touch::kRead;
  if ((fault.error_code & Exception::kFetch) != 0) touch = Touch::kFetch;
  if ((fault.error_code & Exception::kWrite) != 0) touch = Touch::kWrite;

  vm_.faults.fetch_add(1, std::memory_order_relaxed);
  const Result<void> handled = memory_.handle_fault(fault.address, touch, reach);
  // As Linux does when it is out of memory.
  if (handled.failed_with(ENOMEM)) killed_ = true;
  if (handled.ok() || killed_) return std::nullopt;
  return Stop{.reason = Stop::Reason::kFault, .fault = name_page_fault(fault, handled.error())};
}

}  // namespace cordon::kvm
