#include "kvm/vm/guarded.h"

#include <signal.h>
#include <ucontext.h>

extern "C" {
size_t cordon_guarded_copy(std::byte* to, const std::byte* from, size_t size);
int cordon_guarded_exchange(std::byte* word, uint32_t expected, uint32_t desired);
extern const char cordon_guarded_copy_access[], cordon_guarded_copy_recovery[],
    cordon_guarded_exchange_access[], cordon_guarded_exchange_recovery[];
}

namespace cordon::kvm::guarded {
namespace {

void recover(int /*signal*/, siginfo_t* info, void* context) {
  // The host forbids a guest's split lock. KVM reports that too, which ends the guest's thread.
  if (info->si_code == BUS_ADRALN) return;
  greg_t& rip = static_cast<ucontext_t*>(context)->uc_mcontext.gregs[REG_RIP];
  const auto* at = reinterpret_cast<const char*>(rip);
  const bool copying = at == cordon_guarded_copy_access;
  CHECK(copying || at == cordon_guarded_exchange_access);
  rip = reinterpret_cast<greg_t>(copying ? cordon_guarded_copy_recovery
                                         : cordon_guarded_exchange_recovery);
}

}  // namespace

void install_handler() {
  struct sigaction action {};
  action.sa_sigaction = recover;
  action.sa_flags = SA_SIGINFO;
  CHECK(sigaction(SIGBUS, &action, nullptr) == 0);
}

size_t copy(std::byte* to, const std::byte* from, size_t size) {
  return size - cordon_guarded_copy(to, from, size);
}

Result<bool> compare_exchange(std::byte* word, uint32_t expected, uint32_t desired) {
  const int result = cordon_guarded_exchange(word, expected, desired);
  if (result < 0) return Errno{EFAULT};
  return result != 0;
}

Result<void> touch(std::byte* page, bool for_writing) {
  std::byte first{};
  // An exchange counts as a write even if it finds another value.
  if (for_writing ? compare_exchange(page, 0, 0).ok() : cordon_guarded_copy(&first, page, 1) == 0)
    return {};
  return Errno{EFAULT};
}

}  // namespace cordon::kvm::guarded
