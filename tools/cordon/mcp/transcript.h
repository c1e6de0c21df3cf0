// What a tool tells a model, which has room for only so much.
#pragma once

#include <string>
#include <vector>

#include "tools/cordon/oci/json/json.h"

namespace cordon::mcp {

class Transcript {
 public:
  // Of text, it keeps so much from the start and as much from the end.
  static constexpr size_t kHalf = 32 * kKiB;
  static constexpr size_t kMaxImageBytes = 8 * kMiB;

  void add(std::string_view text);
  // On a line of its own.
  void add_line(std::string_view text);
  void add_image(std::string_view type, const std::string& base64);
  void fail(std::string_view reason);

  // The result of a tools/call.
  [[nodiscard]] oci::Json finish() const;

 private:
  std::string head_;
  std::string tail_;
  uint64_t size_ = 0;
  bool is_in_line_ = false;
  std::vector<oci::Json> images_;
  size_t image_bytes_ = 0;
  bool has_failed_ = false;
};

}  // namespace cordon::mcp
