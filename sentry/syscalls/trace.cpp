#include "sentry/syscalls/trace.h"

#include <fmt/core.h>

#include "sentry/kernel/task.h"

namespace cordon::sentry {
namespace {

constexpr size_t kMaxShownBytes = 32;
constexpr size_t kMaxShownString = 4096;

std::string quoted(std::string_view text) {
  std::string result = "\"";
  for (const char letter : text) {
    if (letter == '"' || letter == '\\') result += '\\';
    if (letter == '\n') {
      result += "\\n";
    } else if (letter >= ' ' && letter <= '~') {
      result += letter;
    } else {
      result += fmt::format("\\x{:02x}", static_cast<uint8_t>(letter));
    }
  }
  return result + '"';
}

std::string describe(const Task& task, ArgumentKind kind, uint64_t value, uint64_t next) {
  switch (kind) {
    case ArgumentKind::kInt:
    case ArgumentKind::kFd:
    case ArgumentKind::kPid: return std::to_string(static_cast<int32_t>(value));
    case ArgumentKind::kLong: return std::to_string(static_cast<int64_t>(value));
    case ArgumentKind::kSize: return std::to_string(value);
    case ArgumentKind::kUnsigned:
    case ArgumentKind::kFlags: return fmt::format("{:#x}", static_cast<uint32_t>(value));
    case ArgumentKind::kString:
      if (const auto text = task.copy_string_in({value}, kMaxShownString); text.ok())
        return quoted(*text);
      break;
    case ArgumentKind::kInBytes: {
      std::vector<std::byte> bytes(std::min(next, kMaxShownBytes));
      if (!task.copy_in({value}, bytes).ok()) break;
      return quoted(as_text(bytes)) + (next > bytes.size() ? "..." : "");
    }
    default: break;
  }
  return value == 0 ? "NULL" : fmt::format("{:#x}", value);
}

}  // namespace

Trace::Trace(const Task& task, int32_t number, const Syscall* row,
             const SyscallArguments& arguments)
    : returns_address_(row != nullptr && row->result_kind == ArgumentKind::kAddress) {
  call_ = fmt::format("[{}] {}(", task.tid().value,
                      row != nullptr ? row->name : fmt::format("syscall_{}", number));
  for (size_t index = 0; row != nullptr && index < arguments.size(); ++index) {
    if (row->kinds[index] == ArgumentKind::kUnused) break;
    if (index != 0) call_ += ", ";
    call_ += describe(task, row->kinds[index], arguments[index],
                      arguments[(index + 1) % arguments.size()]);
  }
}

void Trace::finish(const Task& task, const Result<uint64_t>& result) const {
  std::string outcome;
  if (task.is_killed()) {
    outcome = "?";
  } else if (result.ok()) {
    outcome = returns_address_ ? fmt::format("{:#x}", *result)
                               : std::to_string(static_cast<int64_t>(*result));
  } else if (const char* name = strerrorname_np(result.error().code)) {
    outcome = fmt::format("-1 {}", name);
  } else {
    outcome = "? (interrupted)";
  }
  task.kernel().log(fmt::format("{}) = {}", call_, outcome));
}

}  // namespace cordon::sentry
