// The filters of the processes that hold a VM. None of this needs /dev/kvm.

#include <sys/ioctl.h>

#include <linux/futex.h>
#include <linux/kvm.h>
#include <linux/seccomp.h>

#include <csignal>
#include <set>

#include "kvm/microvm/monitor/monitor.h"
#include "kvm/vm/requests.h"
#include "tests/isolation/fate.h"
#include "tools/cordon/sandbox/filters.h"
#include "tools/cordon/sandbox/isolation.h"

namespace cordon::jail {
namespace {

class VmFilter : public testing::TestWithParam<const Program*> {
 protected:
  const Program& program = *GetParam();
};

INSTANTIATE_TEST_SUITE_P(Tiers, VmFilter,
                         testing::Values(&sandbox::kKvmSentryFilter, &microvm::kMonitorFilter));

// Tries every direction and number, and every size that is made of 32-bit words. There are too
// many for a process each, so a copy of the filter gives an error where the original kills.
std::set<uint32_t> kvm_requests_let_through(const Program& program) {
  constexpr int kWouldKill = EHWPOISON;
  std::vector<sock_filter> instructions(program.instructions.begin(), program.instructions.end());
  for (sock_filter& instruction : instructions) {
    if (instruction.code == (BPF_RET | BPF_K) && instruction.k == SECCOMP_RET_KILL_PROCESS) {
      instruction.k = SECCOMP_RET_ERRNO | kWouldKill;
    }
  }
  Program lenient = program;
  lenient.instructions = instructions;

  struct Found {
    size_t count;
    std::array<uint32_t, 256> requests;
  };
  auto* found = static_cast<Found*>(
      mmap(nullptr, sizeof(Found), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0));
  const auto sweep = [found] {
    for (uint32_t direction_and_size = 0; direction_and_size <= 0xffff; direction_and_size += 4) {
      for (uint32_t number = 0; number <= 0xff; ++number) {
        const uint32_t request = direction_and_size << _IOC_SIZESHIFT | _IO(KVMIO, number);
        syscall(SYS_ioctl, kNothing, request, 0);
        if (errno != kWouldKill && found->count < found->requests.size()) {
          found->requests[found->count++] = request;
        }
      }
    }
  };
  EXPECT_EQ(fate(lenient, sweep), "returned");
  std::set<uint32_t> requests(found->requests.begin(), found->requests.begin() + found->count);
  munmap(found, sizeof(Found));
  return requests;
}

TEST_P(VmFilter, AllowsOnlyTheseKvmRequests) {
  const std::set<uint32_t> listed{
      KVM_RUN,        kvm::kGetXsave, kvm::kSetXsave, KVM_SET_USER_MEMORY_REGION, KVM_CREATE_VCPU,
      kvm::kSetCpuid, KVM_SET_XCRS,   kvm::kSetMsrs,  KVM_SET_DEVICE_ATTR};
  EXPECT_EQ(kvm_requests_let_through(program), listed);
}

TEST_P(VmFilter, KillsAtOtherVmsAndAtDevices) {
  expect_fate(program, "returned", {CALL(ioctl, kNothing, KVM_RUN)});
  expect_fate(program, "killed",
              {CALL(ioctl, kNothing, KVM_RUN, 1), CALL(ioctl, kNothing, KVM_CREATE_VM),
               CALL(ioctl, kNothing, KVM_CREATE_IRQCHIP), CALL(ioctl, kNothing, KVM_CREATE_PIT2),
               CALL(ioctl, kNothing, KVM_CREATE_DEVICE), CALL(ioctl, kNothing, KVM_IRQFD),
               CALL(ioctl, kNothing, KVM_IOEVENTFD), CALL(ioctl, kNothing, KVM_SET_NESTED_STATE)});
}

TEST_P(VmFilter, HasNoneOfTheRulesForStubs) {
  constexpr int64_t kPidfdGetInfo = 0xc040ff0b;
  expect_fate(program, "killed",
              {CALL(process_vm_readv, kNobody), CALL(process_vm_writev, kNobody),
               CALL(pidfd_send_signal, kNothing), CALL(ioctl, kNothing, kPidfdGetInfo),
               CALL(waitid, -1), CALL(wait4, kNobody), CALL(fork), CALL(vfork)});
}

TEST_P(VmFilter, MakesNoHostMemoryExecutable) {
  expect_fate(program, "killed",
              {CALL(mmap, 0, 0, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS),
               CALL(mmap, 0, 0, PROT_READ | PROT_EXEC, MAP_SHARED | MAP_FIXED, kNothing),
               CALL(mprotect, 0, 0, PROT_EXEC), CALL(pkey_mprotect, 0, 0, PROT_EXEC)});
}

TEST_P(VmFilter, HasAtMostFiftyCalls) {
  std::set<std::string_view> allowed;
  for (const Program::Entry& entry : program.entries()) {
    if (entry.outcome == "allow") allowed.insert(entry.syscall);
  }
  EXPECT_LE(allowed.size(), 50U);
}

TEST(Descriptors, AVmLeavesTheSentryMostOfThem) {
  using enum sandbox::Isolation;
  EXPECT_EQ(descriptors_for_sentry(kSeccomp, 1024), 1024U);
  for (const auto isolation : {kKvm, kMicrovm}) {
    EXPECT_LT(descriptors_for_sentry(isolation, 1024), 1024U - 256);
    EXPECT_GT(descriptors_for_sentry(isolation, 1 << 20), (1U << 20) - 512);
    EXPECT_EQ(descriptors_for_sentry(isolation, 96), 64U);
  }
}

TEST(Descriptors, AMicrovmPromisesNoMoreThanItsMonitorCanName) {
  EXPECT_LT(descriptors_for_sentry(sandbox::Isolation::kMicrovm, 1 << 30), microvm::kMaxHandles);
}

}  // namespace
}  // namespace cordon::jail
