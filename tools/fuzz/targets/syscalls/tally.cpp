#include "tools/fuzz/targets/syscalls/tally.h"

#include <cstring>
#include <fstream>

#include <fmt/core.h>

#include "sentry/syscalls/table.h"
#include "tools/fuzz/machine/machine.h"

namespace cordon::fuzz {

void Tally::note_start(const program::Step& step) { ++rows_[step.number].calls; }

void Tally::note_return(const program::Step& step, uint64_t result) {
  Row& row = rows_[step.number];
  if (is_error(result)) {
    row.errors.insert(static_cast<int>(-result));
  } else {
    ++row.successes;
  }
}

void Tally::write(const char* path) const {
  std::ofstream out(path);
  for (const sentry::Syscall* syscall : sentry::SyscallTable().rows()) {
    if (syscall->invoke == nullptr) continue;
    const Row row = rows_.contains(syscall->number) ? rows_.at(syscall->number) : Row();
    out << fmt::format("{:24} {:8} {:9} ", syscall->name, row.calls, row.successes);
    for (const int error : row.errors) {
      const char* name = strerrorname_np(error);
      out << ' ' << (name != nullptr ? name : std::to_string(error));
    }
    out << '\n';
  }
  CHECK(out.flush().good());
}

}  // namespace cordon::fuzz
