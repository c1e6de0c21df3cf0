#include "sentry/syscalls/table.h"

#include "sentry/syscalls/groups.h"

namespace cordon::sentry {

SyscallTable::SyscallTable() {
  const auto add = [&](std::span<const Syscall> group) {
    for (const Syscall& row : group) {
      CHECK(find(row.number) == nullptr);
      by_number_[static_cast<size_t>(row.number)] = &row;
    }
  };
#define CORDON_ADD_GROUP(name) add(name());
  CORDON_SYSCALL_GROUPS(CORDON_ADD_GROUP)
}

std::vector<const Syscall*> SyscallTable::rows() const {
  std::vector<const Syscall*> rows(by_number_.begin(), by_number_.end());
  std::erase(rows, nullptr);
  return rows;
}

}  // namespace cordon::sentry
