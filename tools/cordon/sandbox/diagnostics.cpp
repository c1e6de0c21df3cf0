#include "tools/cordon/sandbox/diagnostics.h"

#include <fcntl.h>
#include <unistd.h>

#include "platform/base/readiness.h"

namespace cordon::sandbox {
namespace {

constexpr size_t kMaxLineSize = 4 * kKiB;

}  // namespace

Result<void> Diagnostics::open() {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return Errno::last();
  reader_.reset(ends[0]);
  writer_.reset(ends[1]);
  return {};
}

bool Diagnostics::read_into(std::deque<control::Event>& events) {
  if (!host::is_ready(reader())) return false;
  std::array<std::byte, kMaxLineSize> chunk{};
  const size_t size = host::read(reader(), chunk).value_or(0);
  for (const char next : as_text(Bytes(chunk).first(size))) {
    if (next != '\n') line_ += next;
    if (next == '\n' || line_.size() == kMaxLineSize) end_line(events);
  }
  return size != 0;
}

void Diagnostics::end_line(std::deque<control::Event>& events) {
  constexpr std::string_view kPrefix = "cordon: ";  // The launcher's log adds it again.
  if (line_.starts_with(kPrefix)) line_.erase(0, kPrefix.size());
  if (!line_.empty()) events.emplace_back(control::LogLine{std::exchange(line_, {})});
}

}  // namespace cordon::sandbox
