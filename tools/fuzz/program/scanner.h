#pragma once

#include <string>
#include <string_view>

#include "platform/base/result.h"

namespace cordon::program {

// Takes the tokens of one line. Blanks between them are skipped, and # ends the line.
class Scanner {
 public:
  explicit Scanner(std::string_view line) : rest_(line) { skip_blanks(); }

  [[nodiscard]] bool at_end() const { return rest_.empty(); }
  [[nodiscard]] char next() const { return at_end() ? '\0' : rest_[0]; }
  [[nodiscard]] bool at_number() const { return next() == '-' || (next() >= '0' && next() <= '9'); }

  bool accept(char mark);
  Outcome<void> expect(char mark);
  // Empty if there is none here.
  std::string_view name();
  // As in C: decimal, 0x or octal, perhaps negative.
  Outcome<uint64_t> number();
  // After the opening quote.
  Outcome<std::string> text();

  [[nodiscard]] Failure unexpected(std::string_view wanted) const;

 private:
  void skip_blanks();
  Outcome<char> escape();

  std::string_view rest_;
};

}  // namespace cordon::program
