#include "tools/cordon/replay/subset.h"

#include <sys/mman.h>
#include <sys/syscall.h>

#include <linux/audit.h>
#include <linux/seccomp.h>

#include <map>

#include "tools/fuzz/program/survey.h"

namespace cordon::replay {
namespace {

using program::Step;
using program::Value;

// The word of seccomp_data at `offset`, unless only the running program knows it.
std::optional<uint32_t> word_at(const Step& step, uint32_t offset) {
  if (offset == offsetof(seccomp_data, nr)) return step.number;
  if (offset == offsetof(seccomp_data, arch)) return AUDIT_ARCH_X86_64;
  const size_t place = offset - offsetof(seccomp_data, args);
  const program::Operand& argument = step.arguments.at(place / sizeof(uint64_t));
  if (argument.variable) return std::nullopt;
  return static_cast<uint32_t>(argument.constant >> (place % sizeof(uint64_t) * 8));
}

// Runs the filter as the kernel would. These are all the instructions that libseccomp writes.
bool is_sure_to_pass(const Step& step) {
  uint32_t word = 0;
  for (size_t at = 0;; ++at) {
    const auto [code, if_true, if_false, constant] = kLinuxFilter.instructions[at];
    switch (code) {
      case BPF_LD | BPF_W | BPF_ABS: {
        const std::optional<uint32_t> loaded = word_at(step, constant);
        if (!loaded) return false;
        word = *loaded;
        break;
      }
      case BPF_ALU | BPF_AND | BPF_K: word &= constant; break;
      case BPF_JMP | BPF_JA: at += constant; break;
      case BPF_JMP | BPF_JEQ | BPF_K: at += word == constant ? if_true : if_false; break;
      case BPF_JMP | BPF_JGT | BPF_K: at += word > constant ? if_true : if_false; break;
      case BPF_JMP | BPF_JGE | BPF_K: at += word >= constant ? if_true : if_false; break;
      default: return code == (BPF_RET | BPF_K) && constant == SECCOMP_RET_ALLOW;
    }
  }
}

bool names_another_id(const program::Call& call) {
  bool is_found = false;
  program::visit_values(call, [&](const Value& value, const describe::Type* place) {
    if (place == nullptr || (place->name != "uid" && place->name != "gid")) return;
    const auto id = static_cast<int32_t>(value.number);
    is_found = is_found || value.kind != Value::Kind::kNumber || (id != 0 && id != -1);
  });
  return is_found;
}

// The jail has no /sys, and in /proc only processes. Of those, the director is no part of the test.
bool is_about_the_host(std::string_view path) {
  if (path.starts_with("/sys")) return true;
  if (!path.starts_with("/proc/")) return false;
  path.remove_prefix(std::string_view("/proc/").size());
  const std::string_view name = path.substr(0, path.find('/'));
  const bool is_number = name.find_first_not_of("0123456789") == std::string_view::npos;
  return is_number ? name == "1" : name != "self" && name != "thread-self";
}

// The sizes of the mappings whose addresses are in variables. What lies beyond one is each
// kernel's own choice.
class Mappings {
 public:
  void note(const Step& step) {
    if (!step.result) return;
    if (step.number == SYS_mmap) sizes_[*step.result] = step.arguments[1].constant;
    if (step.number == SYS_mremap) sizes_[*step.result] = step.arguments[2].constant;
    if (step.number == SYS_brk) sizes_[*step.result] = 0;
  }

  [[nodiscard]] bool is_overstepped(const program::Call& call, const Step& step) const {
    const bool grows_in_place =
        step.number == SYS_mremap && (step.arguments[3].constant & MREMAP_MAYMOVE) == 0;
    const describe::Type& second = program::Call::type_of(call.signature(), 1);
    uint64_t reach = second.name == "extent" ? step.arguments[1].constant : 1;
    if (grows_in_place) reach = std::max(reach, step.arguments[2].constant);
    bool is_found = false;
    program::visit_values(call, [&](const Value& value, const describe::Type* /*place*/) {
      if (value.kind != Value::Kind::kVariable || !sizes_.contains(value.variable)) return;
      const uint64_t size = sizes_.at(value.variable);
      is_found = is_found || value.number >= size || reach > size - value.number;
    });
    return is_found;
  }

 private:
  std::map<program::Variable, uint64_t> sizes_;
};

// Linux charges memfds and shared anonymous memory to no mount and no resource limit, and one
// mapped page keeps a whole object. So nothing is ever given back to this allowance. With
// RLIMIT_FSIZE it comes to 48 MiB, which is within what Cordon's side has.
class SharedMemory {
 public:
  // Gives why the call is left out, if it is.
  std::string_view charge(const Step& step) {
    if (step.number == SYS_memfd_create && ++memfds_ > kMaxMemfds) {
      return "a comparison has at most 8 memfds";
    }
    // Any descriptor might be /dev/zero's. The filter has made sure that the flags are constant.
    if (step.number != SYS_mmap || (step.arguments[3].constant & MAP_SHARED) == 0) return {};
    const program::Operand& size = step.arguments[1];
    if (size.variable || size.constant > room_) {
      return "a comparison has at most 16 MiB of shared mappings";
    }
    room_ -= align_up(size.constant, kPageSize);
    return {};
  }

 private:
  static constexpr int kMaxMemfds = 8;

  int memfds_ = 0;
  uint64_t room_ = 16 * kMiB;
};

std::string_view why_not_compared(const program::Call& call, const Step& step,
                                  const Mappings& mappings) {
  if (mappings.is_overstepped(call, step)) return "it reaches past the end of a mapping";
  if (step.number == program::kTouch || step.number == program::kStore) return {};
  // The filter lets these two pass for the sake of signal handlers.
  const bool is_internal = step.number == SYS_rt_sigreturn || step.number == SYS_restart_syscall;
  if (is_internal || !is_sure_to_pass(step)) return "it is not in the safe subset";
  if (names_another_id(call)) return "the jail has only one user and one group";
  if (program::has_text(call, &is_about_the_host)) return "that file would be the host's";
  return {};
}

}  // namespace

Outcome<Script> prepare(program::Program program, bool is_for_comparison) {
  Script script{.is_for_comparison = is_for_comparison};
  script.steps = TRY(program::lay_out(program));
  Mappings mappings;
  SharedMemory shared_memory;
  for (size_t index = 0; index < script.steps.size(); ++index) {
    const Step& step = script.steps[index];
    std::string_view& omission = script.omissions.emplace_back();
    if (step.number == program::kOutside) {
      omission = "only the fuzzer can do it";
    } else if (is_for_comparison) {
      omission = why_not_compared(program.calls[index], step, mappings);
      if (omission.empty()) omission = shared_memory.charge(step);
      mappings.note(step);
    }
  }
  script.program = std::move(program);
  return script;
}

}  // namespace cordon::replay
