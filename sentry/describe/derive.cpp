// From a row of the syscall table to its description. A parameter has the type that the row gives
// it; or else the integer type that has its name; or else what the handler's C++ type implies.
#include <fmt/core.h>

#include "platform/base/ascii.h"
#include "sentry/describe/definer.h"
#include "sentry/syscalls/table.h"

namespace cordon::describe {
namespace {

using sentry::ArgumentKind;

bool is_pointer(ArgumentKind kind) { return kind >= ArgumentKind::kIn; }

std::string_view type_for(ArgumentKind kind) {
  switch (kind) {
    case ArgumentKind::kInt: return "i32";
    case ArgumentKind::kUnsigned: return "u32";
    case ArgumentKind::kSize: return "u64";
    case ArgumentKind::kFd: return "fd";
    case ArgumentKind::kPid: return "pid";
    case ArgumentKind::kAddress: return "address";
    case ArgumentKind::kString: return "in(path)";
    case ArgumentKind::kInBytes: return "in(data)";
    case ArgumentKind::kOutBytes: return "out(data)";
    case ArgumentKind::kInIovecs: return "in(Iovec[])";
    case ArgumentKind::kOutIovecs: return "in(OutIovec[])";
    default: return "i64";
  }
}

}  // namespace

const Type* Definer::pointee(const sentry::Syscall& row, size_t index) {
  const sentry::ArgumentDetail& detail = row.details[index];
  for (const auto& [name, type] : catalog_.types_by_name_) {
    if (sentry::hash_type_name(name) == detail.type_name) return type;
  }
  if (detail.size == 1) return parse("data");
  if (detail.size == 4 || detail.size == 8) return parse(fmt::format("i{}", 8 * detail.size));
  return parse(detail.size % 4 == 0 ? fmt::format("i32[{}]", detail.size / 4)
                                    : fmt::format("u8[{}]", detail.size));
}

const Type* Definer::derive(const sentry::Syscall& row, size_t index,
                            const std::vector<Field>& earlier, std::string_view name) {
  const ArgumentKind kind = row.kinds[index];
  if (const ArgumentKind before = index == 0 ? ArgumentKind::kUnused : row.kinds[index - 1];
      before >= ArgumentKind::kInBytes) {
    const char* measure = before >= ArgumentKind::kInIovecs ? "count" : "size";
    return parse(fmt::format("u64={}({})", measure, earlier.back().name));
  }
  const Type* namesake = catalog_.find_type(name);
  if (namesake != nullptr && namesake->kind == Type::Kind::kInteger && !is_pointer(kind)) {
    return namesake;
  }
  if (kind == ArgumentKind::kFlags) {
    return keep({.meaning = Type::Meaning::kFlags,
                 .size = 4,
                 .unnamed_flags = row.details[index].known_flags});
  }
  if (kind < ArgumentKind::kIn || kind > ArgumentKind::kInOut) return parse(type_for(kind));
  return keep({.kind = Type::Kind::kPointer,
               .size = 8,
               .inner = pointee(row, index),
               .direction = kind == ArgumentKind::kIn    ? Type::Direction::kIn
                            : kind == ArgumentKind::kOut ? Type::Direction::kOut
                                                         : Type::Direction::kInOut});
}

void Definer::call(const sentry::Syscall& row) {
  call(row.number, row.name, "");
  Call& described = catalog_.calls_[row.number];
  described.is_implemented = row.invoke != nullptr;
  described.usual.result = parse(row.result != nullptr ? row.result : type_for(row.result_kind));
  std::vector<Field>& parameters = described.usual.parameters;
  for (const std::string_view word : split(row.parameters, ' ')) {
    if (word.empty()) continue;
    parameters.push_back(
        word.find(':') != std::string_view::npos
            ? parse_field(word)
            : Field{std::string(word), derive(row, parameters.size(), parameters, word)});
  }
}

}  // namespace cordon::describe
