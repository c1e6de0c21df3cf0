// without FEATURE COMMAND [ARG...]: runs a command as if the host's kernel lacked a feature.
//   landlock     as where it is not built in
//   pidfd-info   as before Linux 6.13
//   kvm-api      as where KVM's API has version 0
//   kvm-vm       as where another hypervisor holds the processor

#include <sys/syscall.h>
#include <unistd.h>

#include <linux/kvm.h>
#include <linux/seccomp.h>

#include <array>
#include <cstddef>

#include "platform/base/log.h"
#include "platform/jail/seccomp.h"

namespace {

constexpr std::array<sock_filter, 4> kNoLandlock{{
    BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_landlock_create_ruleset, 0, 1),
    BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENOSYS),
    BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
}};

constexpr uint32_t kPidfdGetInfo = 0xc040ff0b;

// With an `error` of 0, the call returns 0.
constexpr std::array<sock_filter, 6> failing_ioctl(uint32_t request, uint32_t error) {
  return {{
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_ioctl, 0, 3),
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, args[1])),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, request, 0, 1),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | error),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
  }};
}

constexpr auto kNoPidfdInfo = failing_ioctl(kPidfdGetInfo, ENOTTY);
constexpr auto kNoKvmApi = failing_ioctl(KVM_GET_API_VERSION, 0);
constexpr auto kNoKvmVm = failing_ioctl(KVM_CREATE_VM, EBUSY);

}  // namespace

int main(int argc, char** argv) {
  const std::string_view feature = argc > 2 ? argv[1] : "";
  cordon::jail::Program filter{"test"};
  if (feature == "landlock") filter.instructions = kNoLandlock;
  if (feature == "pidfd-info") filter.instructions = kNoPidfdInfo;
  if (feature == "kvm-api") filter.instructions = kNoKvmApi;
  if (feature == "kvm-vm") filter.instructions = kNoKvmVm;
  if (filter.install().ok()) execvp(argv[2], argv + 2);
  cordon::log_line("cannot run the command; usage: without FEATURE COMMAND [ARG...]");
  return 2;
}
