// One line of --strace, decoded but not yet written. docs/cli.md gives its two forms.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "platform/base/duration.h"

namespace cordon::trace {

struct Value {
  enum class Kind : uint8_t {
    kNull,
    kNumber,
    kWord,     // Names, flags, an IP address: our own ASCII, which needs no escapes.
    kAddress,  // A pointer that was not followed.
    kText,     // The guest's bytes.
    kSet,      // Of signals or descriptors.
    kList,
    kStruct,
  };

  Kind kind = Kind::kNull;
  std::string text;  // Of a number too, as C would spell it.
  int64_t number = 0;
  std::string name;  // As a field or a parameter.
  std::vector<Value> parts;
  std::vector<Value> absent;  // What a set lacks, if that is less to say.
  bool is_nearly_full = false;
  bool is_pointed_to = false;
  bool is_cut = false;

  bool operator==(const Value&) const = default;
};

struct Argument {
  Value before;
  std::optional<Value> after;  // If the call wrote to it.
  bool is_only_output = false;
};

struct Record {
  enum class Event : uint8_t { kCall, kUnfinished, kSignal, kExit };
  enum class Ending : uint8_t { kNone, kReturned, kFailed, kInterrupted };

  Event event = Event::kCall;
  Duration time;  // By the real-time clock.
  int32_t pid = 0;
  int32_t tid = 0;

  std::string call;
  int32_t number = 0;
  std::vector<Argument> arguments;
  Ending ending = Ending::kNone;
  int64_t result = 0;
  std::string spelled;  // The result, or the name of the error.
  Duration elapsed;

  Value details;  // A struct: the siginfo, or the wait status.

  // As O_RDWR is, and 3 or 0x7000 is not.
  [[nodiscard]] bool is_spelled_by_name() const { return !spelled.empty() && spelled[0] > '9'; }
};

// Each is one line of printable text, without its newline.
std::string to_text(const Record& record);
std::string to_json(const Record& record);

}  // namespace cordon::trace
