#pragma once

#include <string>
#include <vector>

#include <fmt/core.h>

#include "platform/base/budget.h"

namespace cordon::sentry::synthetic {

// The contents of a generated file. It is charged as it grows, and stops growing when that fails.
class Text {
 public:
  explicit Text(Budget& budget) : charge_(budget) {}

  void append(std::string_view text);
  template <class... Args>
  void print(fmt::format_string<Args...> format, Args&&... args) {
    append(fmt::format(format, std::forward<Args>(args)...));
  }

  // The budget's error, if anything was left out.
  [[nodiscard]] Result<void> status() const { return status_; }
  [[nodiscard]] const std::string& string() const { return string_; }

 private:
  std::string string_;
  Charge charge_;
  Result<void> status_;
};

// `text` with each of the `special` characters written as \ooo.
std::string octal_escaped(std::string_view text, std::string_view special);

// Linux's two ways to write a set of CPUs: "1,0000000b" and "0-1,3,32".
std::string cpu_mask(const std::vector<bool>& cpus);
std::string cpu_list(const std::vector<bool>& cpus);

// The numbers that are written to a setting, with blanks between. EINVAL for anything else.
Result<std::vector<int64_t>> parse_integers(std::string_view text);

}  // namespace cordon::sentry::synthetic
