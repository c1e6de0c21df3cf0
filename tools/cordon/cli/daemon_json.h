// Edits the text of Docker's daemon.json. Every byte outside the edit stays as it is.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "platform/base/result.h"

namespace cordon::cli {

// An entry under "runtimes".
struct DockerRuntime {
  std::string path;  // Empty if the entry names a shim instead.
  std::vector<std::string> arguments;
};

class DaemonJson {
 public:
  // A blank text counts as an empty object.
  static Outcome<DaemonJson> parse(std::string text);

  [[nodiscard]] const std::string& text() const { return text_; }
  [[nodiscard]] Outcome<bool> is_default_runtime(const std::string& name) const;
  [[nodiscard]] Outcome<std::optional<DockerRuntime>> runtime(const std::string& name) const;

  Outcome<void> set_runtime(const std::string& name, const DockerRuntime& wanted);
  Outcome<void> remove_runtime(const std::string& name);

 private:
  explicit DaemonJson(std::string text) : text_(std::move(text)) {}

  std::string text_;  // Always a valid JSON object.
};

}  // namespace cordon::cli
