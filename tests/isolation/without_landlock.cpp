// without_landlock COMMAND [ARG...]: runs a command as if the host's kernel had no Landlock.

#include <sys/syscall.h>
#include <unistd.h>

#include <linux/seccomp.h>

#include <array>
#include <cstddef>

#include "platform/base/log.h"
#include "platform/jail/seccomp.h"

int main(int argc, char** argv) {
  static constexpr std::array<sock_filter, 4> kInstructions{{
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_landlock_create_ruleset, 0, 1),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENOSYS),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
  }};
  if (argc > 1 && cordon::jail::Program{"test", kInstructions}.install().ok()) {
    execvp(argv[1], argv + 1);
  }
  cordon::log_line("without_landlock cannot run the command");
  return 2;
}
