#include "kvm/vm/rewriter.h"

#include "kvm/vm/ring0.h"

namespace cordon::kvm {

Result<void> Rewriter::shorten_log(Vcpu& vcpu) {
  using Reason = Vcpu::Exit::Reason;
  const std::lock_guard lock(mutex_);
  std::span<EntryRun> runs = system_.rewriter_list();
  const TablePool::Position end = tables_.oldest(runs);
  if (runs.empty()) return {};
  for (EntryRun& run : runs) run.first += SYSTEM_TABLES;

  Registers registers{.rsi = SYSTEM_REWRITER_LIST,
                      .rdx = runs.size(),
                      .rip = ring0::rewriter_address(),
                      .cs = kUserCodeSegment};
  for (;;) {
    const Reason reason = vcpu.run(registers, {.root = system_.rewriter_root()}).reason;
    if (reason == Reason::kSyscall) break;
    if (reason != Reason::kKicked && reason != Reason::kTurnedBack) return Errno{EIO};
  }
  tables_.confirm(end);
  return {};
}

}  // namespace cordon::kvm
