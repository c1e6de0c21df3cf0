#include <fmt/core.h>

#include "tools/fuzz/program/program.h"

namespace cordon::program {
namespace {

using describe::Type;
using Kind = Value::Kind;

class Printer {
 public:
  Printer(const Program& program, std::string& out) : names_(program.names), out_(out) {}

  void call(const Call& call) {
    if (call.task) out_.append(names_[*call.task]).append(": ");
    if (call.result) out_.append(names_[*call.result]).append(" = ");
    out_.append(call.call->name).append("(");
    const describe::Signature& signature = call.signature();
    for (size_t index = 0; index < call.arguments.size(); ++index) {
      if (index != 0) out_ += ", ";
      value(call.arguments[index], &Call::type_of(signature, index));
    }
    out_ += ')';
    const auto [pause_at, pause_length, fail_at] = call.meddling;
    if (pause_at != 0) out_ += fmt::format(" pause {}", pause_at);
    if (pause_at != 0 && pause_length != 1) out_ += fmt::format(" for {}", pause_length);
    if (fail_at != 0) out_ += fmt::format(" fail {}", fail_at);
  }

 private:
  // `type` is null only for a value that is memory.
  void value(const Value& value, const Type* type) {
    switch (value.kind) {
      case Kind::kNumber: return number(value.number, *type);
      case Kind::kAuto: out_ += "auto"; return;
      case Kind::kCapture: out_.append(">").append(names_[value.variable]); return;
      case Kind::kBuffer: out_ += fmt::format("buffer({})", value.number); return;
      case Kind::kText: return text(value);
      case Kind::kStruct: return fields(value);
      case Kind::kList: return list(value);
      case Kind::kVariable:
        out_ += names_[value.variable];
        if (value.number != 0) out_ += fmt::format("+{}", static_cast<int64_t>(value.number));
    }
  }

  void number(uint64_t number, const Type& type) {
    if (number == kHandler.value || number == kRestorer.value) {
      out_ += number == kHandler.value ? "HANDLER" : "RESTORER";
    } else if (type.size == 8 && kScratch.contains(Address{number})) {
      out_ += "SCRATCH";
      if (number != kScratch.start.value)
        out_ += fmt::format("+{}", Address{number} - kScratch.start);
    } else {
      out_ += describe::spell(type, number);
    }
  }

  void text(const Value& value) {
    constexpr std::string_view kDigits = "0123456789abcdef";
    out_ += '"';
    for (const char letter : value.text) {
      const auto code = static_cast<uint8_t>(letter);
      if (letter == '\n' || letter == '\0') {
        out_ += letter == '\n' ? "\\n" : "\\0";
      } else if (letter < ' ' || letter > '~') {
        out_.append({'\\', 'x', kDigits[code / 16], kDigits[code % 16]});
      } else {
        if (letter == '"' || letter == '\\') out_ += '\\';
        out_ += letter;
      }
    }
    out_ += '"';
    if (value.number != 1) out_ += fmt::format("*{}", value.number);
  }

  void fields(const Value& whole) {
    out_.append(whole.type->name).append("{");
    for (size_t index = 0; index < whole.parts.size(); ++index) {
      const describe::Field& field = whole.type->fields[index];
      const Value& part = whole.parts[index];
      const Value usual = Value::usual_for(*field.type);
      if (part.kind == usual.kind && part.number == usual.number) continue;
      out_.append(out_.back() == '{' ? "" : ", ").append(field.name).append("=");
      value(part, field.type);
    }
    out_ += '}';
  }

  void list(const Value& whole) {
    if (whole.type != nullptr) out_ += whole.type->name;
    out_ += '[';
    for (const Value& part : whole.parts) {
      if (&part != whole.parts.data()) out_ += ", ";
      value(part, whole.type);
    }
    out_ += ']';
  }

  const std::vector<std::string>& names_;
  std::string& out_;
};

}  // namespace

std::string print(const Program& program) {
  std::string out;
  for (const Call& call : program.calls) {
    Printer(program, out).call(call);
    out += '\n';
  }
  return out;
}

std::string print(const Program& program, const Call& call) {
  std::string out;
  Printer(program, out).call(call);
  return out;
}

}  // namespace cordon::program
