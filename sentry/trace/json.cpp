// The form for programs. The names of its fields are a promise: see docs/cli.md.
#include <algorithm>
#include <chrono>

#include <fmt/core.h>

#include "platform/base/log.h"
#include "sentry/trace/record.h"

namespace cordon::trace {
namespace {

using Kind = Value::Kind;

// JSON has no way to hold a byte that is not UTF-8. So such a byte becomes the four characters
// \xNN, and a backslash becomes two.
void add_string(std::string& out, std::string_view text) {
  out += '"';
  while (!text.empty()) {
    const auto byte = static_cast<uint8_t>(text[0]);
    const size_t length = printable_length(text);
    if (byte == '\\') {
      out += R"(\\\\)";
    } else if (byte == '"') {
      out += R"(\")";
    } else if (byte == '\n') {
      out += R"(\n)";
    } else if (length != 0) {
      out += text.substr(0, length);
    } else {
      out += byte < 0x80 ? fmt::format(R"(\u{:04x})", byte) : fmt::format(R"(\\x{:02x})", byte);
    }
    text.remove_prefix(std::max<size_t>(length, 1));
  }
  out += '"';
}

void separate(std::string& out) {
  if (out.back() != '{' && out.back() != '[') out += ',';
}

void add(std::string& out, const Value& value);

void add_member(std::string& out, const Value& value) {
  separate(out);
  out += '"' + value.name + "\":";
  add(out, value);
}

void add(std::string& out, const Value& value) {
  switch (value.kind) {
    case Kind::kNull: out += "null"; break;
    case Kind::kNumber: out += std::to_string(value.number); break;
    case Kind::kAddress: out += R"({"address":")" + value.text + "\"}"; break;
    case Kind::kWord:
    case Kind::kText: add_string(out, value.text); break;
    case Kind::kSet:
    case Kind::kList:
      out += '[';
      for (const Value& part : value.parts) {
        separate(out);
        add(out, part);
      }
      out += ']';
      break;
    case Kind::kStruct:
      out += '{';
      for (const Value& part : value.parts) add_member(out, part);
      out += '}';
      break;
  }
}

bool has_cut(const Value& value) {
  return value.is_cut || std::any_of(value.parts.begin(), value.parts.end(), has_cut);
}

void add_arguments(std::string& out, const std::vector<Argument>& arguments) {
  std::string outputs = "{";
  std::string truncated = "[";
  out += R"(,"arguments":{)";
  for (const Argument& argument : arguments) {
    add_member(out, argument.before);
    if (argument.after) add_member(outputs, *argument.after);
    if (has_cut(argument.before) || (argument.after && has_cut(*argument.after))) {
      separate(truncated);
      add_string(truncated, argument.before.name);
    }
  }
  out += '}';
  if (outputs.size() > 1) out += R"(,"outputs":)" + outputs + '}';
  if (truncated.size() > 1) out += R"(,"truncated":)" + truncated + ']';
}

void add_outcome(std::string& out, const Record& record) {
  switch (record.ending) {
    case Record::Ending::kNone: break;
    case Record::Ending::kInterrupted: out += R"(,"interrupted":true)"; break;
    case Record::Ending::kFailed:
      out += fmt::format(R"(,"result":-1,"error":"{}")", record.spelled);
      break;
    case Record::Ending::kReturned:
      out += fmt::format(R"(,"result":{})", record.result);
      if (record.is_spelled_by_name()) out += fmt::format(R"(,"result_name":"{}")", record.spelled);
      break;
  }
  out += fmt::format(R"(,"microseconds":{})", record.elapsed / Duration::microseconds(1));
}

// gmtime would open the time zone's file.
std::string spell_time(Duration time) {
  namespace chrono = std::chrono;
  const chrono::sys_seconds second{chrono::seconds(time.in_seconds())};
  const auto day = chrono::floor<chrono::days>(second);
  const chrono::year_month_day date(day);
  const chrono::hh_mm_ss clock(second - day);
  return fmt::format("{}-{:02}-{:02}T{:02}:{:02}:{:02}.{:06}Z", static_cast<int>(date.year()),
                     static_cast<unsigned>(date.month()), static_cast<unsigned>(date.day()),
                     clock.hours().count(), clock.minutes().count(), clock.seconds().count(),
                     time.subsecond_nanoseconds() / 1000);
}

std::string_view name_of(Record::Event event) {
  switch (event) {
    case Record::Event::kCall: return "call";
    case Record::Event::kUnfinished: return "unfinished";
    case Record::Event::kSignal: return "signal";
    case Record::Event::kExit: break;
  }
  return "exit";
}

}  // namespace

std::string to_json(const Record& record) {
  std::string out =
      fmt::format(R"({{"time":"{}","event":"{}","pid":{},"tid":{})", spell_time(record.time),
                  name_of(record.event), record.pid, record.tid);
  if (record.event == Record::Event::kExit) {
    add_member(out, record.details.parts.at(0));
  } else if (record.event == Record::Event::kSignal) {
    add_member(out, record.details.parts.at(0));
    out += R"(,"info":)";
    add(out, record.details);
  } else {
    out += fmt::format(R"(,"call":"{}","number":{})", record.call, record.number);
    add_arguments(out, record.arguments);
    if (record.event == Record::Event::kCall) add_outcome(out, record);
  }
  return out + '}';
}

}  // namespace cordon::trace
