// The form for people, after that of strace(1).
#include <utility>

#include <fmt/core.h>

#include "sentry/trace/record.h"

namespace cordon::trace {
namespace {

using Kind = Value::Kind;

void add_quoted(std::string& out, std::string_view text) {
  constexpr std::string_view kSpecial = "\"\\\n\r\t";
  constexpr std::string_view kEscapes = "\"\\nrt";
  out += '"';
  for (const char letter : text) {
    if (const size_t special = kSpecial.find(letter); special != std::string_view::npos) {
      out += {'\\', kEscapes[special]};
    } else if (letter >= ' ' && letter <= '~') {
      out += letter;
    } else {
      out += fmt::format("\\x{:02x}", static_cast<uint8_t>(letter));
    }
  }
  out += '"';
}

void add(std::string& out, const Value& value);

void add_parts(std::string& out, const Value& whole) {
  const std::string_view separator = whole.kind == Kind::kSet ? " " : ", ";
  std::string_view next;
  if (whole.is_nearly_full) out += '~';
  out += whole.kind == Kind::kStruct ? '{' : '[';
  for (const Value& part : whole.is_nearly_full ? whole.absent : whole.parts) {
    out += std::exchange(next, separator);
    if (whole.kind == Kind::kStruct) out += part.name + '=';
    add(out, part);
  }
  if (whole.is_cut) out.append(next).append("...");
  out += whole.kind == Kind::kStruct ? '}' : ']';
}

void add(std::string& out, const Value& value) {
  switch (value.kind) {
    case Kind::kNull: out += "NULL"; break;
    case Kind::kAddress: out += value.text; break;
    case Kind::kNumber:
    case Kind::kWord: out += value.is_pointed_to ? '[' + value.text + ']' : value.text; break;
    case Kind::kText:
      add_quoted(out, value.text);
      if (value.is_cut) out += "...";
      break;
    case Kind::kSet:
    case Kind::kList:
    case Kind::kStruct: add_parts(out, value); break;
  }
}

void add_argument(std::string& out, const Argument& argument) {
  if (argument.after && argument.is_only_output) return add(out, *argument.after);
  add(out, argument.before);
  if (!argument.after || *argument.after == argument.before) return;
  out += " => ";
  add(out, *argument.after);
}

std::string outcome_of(const Record& record) {
  switch (record.ending) {
    case Record::Ending::kNone: return "?";
    case Record::Ending::kInterrupted: return "? (interrupted)";
    case Record::Ending::kFailed: return "-1 " + record.spelled;
    case Record::Ending::kReturned: break;
  }
  return record.is_spelled_by_name() ? fmt::format("{} ({})", record.result, record.spelled)
                                     : record.spelled;
}

}  // namespace

std::string to_text(const Record& record) {
  std::string out = fmt::format("[{}] ", record.tid);
  if (record.event == Record::Event::kExit) {
    const Value& how = record.details.parts.at(0);
    const char* verb = how.name == "killed" ? "killed by" : "exited with";
    return out + fmt::format("+++ {} {} +++", verb, how.text);
  }
  if (record.event == Record::Event::kSignal) {
    Value rest = record.details;
    out += fmt::format("--- {} ", rest.parts.at(0).text);
    rest.parts.erase(rest.parts.begin());
    add(out, rest);
    return out + " ---";
  }
  out += record.call + '(';
  std::string_view next;
  for (const Argument& argument : record.arguments) {
    out += std::exchange(next, ", ");
    add_argument(out, argument);
  }
  if (record.event == Record::Event::kUnfinished) return out + ") <unfinished>";
  return out + ") = " + outcome_of(record);
}

}  // namespace cordon::trace
