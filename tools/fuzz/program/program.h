// A sequence of calls by several tasks, and its text form. docs/fuzzing.md has the grammar.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "platform/base/result.h"
#include "tools/fuzz/program/guest.h"

namespace cordon::program {

using Variable = uint32_t;  // An index into Program::names.

// A value says how it is laid out, so any may be given for any parameter. Where an integer or a
// pointer is wanted, those from kText on are put in memory, and stand for their address.
struct Value {
  enum class Kind : uint8_t {
    kNumber,
    kVariable,  // Plus `number`.
    kAuto,      // The size or the count that the description asks for.
    kCapture,   // In memory: what the call leaves here becomes `variable`.
    kText,      // `number` times over.
    kBuffer,    // `number` zero bytes.
    kStruct,    // Of `type`, with a part for each field.
    kList,      // Of integers or pointers of `type`; with no type, of parts laid end to end.
  };

  Kind kind = Kind::kNumber;
  uint64_t number = 0;
  Variable variable = 0;
  std::string text;
  const describe::Type* type = nullptr;
  std::vector<Value> parts;

  [[nodiscard]] bool is_memory() const { return kind >= Kind::kText; }
  // What a field of `type` holds if the text leaves it out.
  static Value usual_for(const describe::Type& type);
};

// What the fuzzer's host does to one call. A real one cannot.
struct Meddling {
  // The call stops at this one of its chances to switch tasks, counting from 1, while the next
  // `pause_length` calls are made. Each Unlocked scope is two chances: its start and its end.
  uint32_t pause_at = 0;
  uint32_t pause_length = 1;
  uint32_t fail_at = 0;  // This one of its requests to the host or the platform fails.
};

struct Call {
  const describe::Call* call = nullptr;
  std::optional<Variable> task;  // The result of the call that started it. Nothing for the first.
  std::vector<Value> arguments;  // Those left out are 0.
  std::optional<Variable> result;
  Meddling meddling;
  uint32_t line = 0;

  [[nodiscard]] const describe::Signature& signature() const;
  // Of any argument, even one that the call does not have.
  [[nodiscard]] static const describe::Type& type_of(const describe::Signature& signature,
                                                     size_t index);
};

// Each variable is set by one call, which comes before those that use it.
struct Program {
  std::vector<std::string> names;
  std::vector<Call> calls;
};

// A failure starts with "line N: ".
Outcome<Program> parse(std::string_view text);
std::string print(const Program& program);
std::string print(const Program& program, const Call& call);

}  // namespace cordon::program
