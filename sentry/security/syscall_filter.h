// The guest's own seccomp filters. The sentry interprets them; none reaches the host.
#pragma once

#include <memory>
#include <vector>

#include "platform/base/budget.h"
#include "sentry/abi/filter.h"

namespace cordon::sentry {

class Task;

// One program of classic BPF, on top of those that were installed before it.
class SyscallFilter {
 public:
  using Ref = std::shared_ptr<const SyscallFilter>;
  static constexpr size_t kMaxInstructions = 4096;

  // EINVAL for a program that Linux would refuse, and ENOMEM if the chain gets too long.
  static Result<Ref> create(const Task& task, std::vector<FilterInstruction> program);
  // SECCOMP_MODE_STRICT.
  static Ref strict(const Task& task);

  SyscallFilter(const Task& task, std::vector<FilterInstruction> program, Charge charge);
  SyscallFilter(const SyscallFilter&) = delete;
  SyscallFilter& operator=(const SyscallFilter&) = delete;
  ~SyscallFilter();

  [[nodiscard]] bool is_strict() const { return program_.empty(); }
  [[nodiscard]] size_t chain_length() const { return chain_length_; }
  // Whether `other` is this one or lies under it. Null does.
  [[nodiscard]] bool includes(const SyscallFilter* other) const;

  // Holds the call that `task` is about to make to its filters. False if it is not to be made, and
  // then its result is in place.
  static bool admit(Task& task, uint32_t architecture);

 private:
  // The most severe of the chain's answers.
  [[nodiscard]] uint32_t judge(const FilteredCall& call) const;
  static bool admit(Task& task, uint32_t architecture, bool may_trace);

  std::vector<FilterInstruction> program_;
  mutable Ref earlier_;
  size_t chain_length_;
  size_t chain_cost_;
  // Threads that are given this filter by another take that on too.
  bool has_no_new_privileges_;
  Charge charge_;
};

}  // namespace cordon::sentry
