// Runs cells of code, one after another, in a program that keeps their state.
//
// The program is the image's own python3, node or bash, with a driver from drivers/. On descriptor
// 3 it gets, for each cell, fields that end with NUL: any number of NAME=VALUE, an empty one, and
// the code. On descriptor 4 it writes lines of JSON, whose "type" is "begin" once a signal would
// stop the cell, then "result" or "error" any number of times, and then "end".
#pragma once

#include "tools/cordon/guest/actor.h"
#include "tools/cordon/oci/json/json.h"

namespace cordon::guest {

enum class Language : uint8_t { kPython, kJavaScript, kBash };
// With no name, Python.
Answer<Language> parse_language(std::string_view name);
std::string_view name_of(Language language);

struct Cell {
  struct Begun {
    uint64_t number;
  };
  struct Printed {
    bool is_error;
    std::string text;  // It ends at the end of a character.
  };
  struct Shown {
    bool is_main;                                // It is the value of the last expression.
    std::map<std::string, std::string> formats;  // "text", "html", "png" in base64, and so on.
    std::optional<oci::Json> json;
  };
  struct Raised {
    std::string name;
    std::string value;
    std::string traceback;
  };
  // Every few seconds, while nothing else happens.
  struct Pulse {};
  using Event = std::variant<Begun, Printed, Shown, Raised, Pulse>;

  std::string code;       // With no NUL.
  Environment variables;  // For this cell alone.
  // The cell is interrupted if this fails, or `abandoned` polls ready, or at the deadline.
  std::function<Answer<void>(const Event&)> hear;
  pollfd abandoned{.fd = -1};
  Deadline deadline = kNever;
  Holder hold = hold_freely;  // For each result.
};

class Interpreter {
 public:
  // The program starts with the first cell, and again if it has ended.
  Interpreter(Actor actor, Language language, std::string directory)
      : actor_(std::move(actor)), language_(language), directory_(std::move(directory)) {}
  Interpreter(const Interpreter&) = delete;
  ~Interpreter() { reset(); }

  [[nodiscard]] Language language() const { return language_; }
  [[nodiscard]] const std::string& directory() const { return directory_; }

  // Waits for its turn. What the code does wrong is an event, and no failure.
  Answer<void> run(const Cell& cell);
  // Kills the program, and so ends any cell.
  void reset();

 private:
  struct Program;
  class Turn;

  Answer<std::shared_ptr<Program>> provide_program();

  const Actor actor_;
  const Language language_;
  const std::string directory_;

  std::atomic<size_t> cells_ = 0;  // Those that run or wait.
  std::timed_mutex turn_;
  std::mutex mutex_;
  std::shared_ptr<Program> program_;
};

}  // namespace cordon::guest
