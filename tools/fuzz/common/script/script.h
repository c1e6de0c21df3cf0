// Inputs that people can read and write: on each line a verb and its words, with spaces between.
//
// In a word, %XX is that byte and {TEXT}N is TEXT N times over. A word that is "-", or missing, is
// nothing. Numbers are written as in C. Any input is a script: targets pass over unknown verbs.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace cordon::fuzz {

// Each call takes the next word.
class Line {
 public:
  explicit Line(std::string_view text);

  [[nodiscard]] std::string_view verb() const { return words_[0]; }
  [[nodiscard]] bool is_spent() const { return next_ >= words_.size(); }

  std::string text();
  // Parted at slashes, but not at %2f.
  std::vector<std::string> names();
  template <class T>
  std::optional<T> maybe() {
    const std::optional<uint64_t> value = wide_number();
    return value ? std::optional(static_cast<T>(*value)) : std::nullopt;
  }
  template <class T = uint32_t>
  T number() {
    return maybe<T>().value_or(T{});
  }

 private:
  std::string expanded();
  std::optional<uint64_t> wide_number();

  std::vector<std::string_view> words_;
  size_t next_ = 1;
};

// The first `limit` lines, which borrow from `input`.
std::vector<Line> read_script(std::span<const uint8_t> input, size_t limit);

// What lines are worth trying. In the forms and the choices, $x stands for one of the choices of
// kind x, or for a word of that kind which the script already has.
struct Grammar {
  struct Kind {
    char letter;
    std::string_view choices;  // With spaces between.
  };

  std::span<const std::string_view> forms;
  std::span<const Kind> kinds;
};

// For LLVMFuzzerCustomMutator.
size_t mutate_script(const Grammar& grammar, uint8_t* data, size_t size, size_t room,
                     unsigned seed);

}  // namespace cordon::fuzz
