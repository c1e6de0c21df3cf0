// Decodes bodies as they arrive, in bounded memory.
#pragma once

#include "tools/cordon/serve/http/message.h"

namespace cordon::serve {

// Gives bytes in pieces, each good until the next call, and then empty ones.
using Source = std::function<Answer<std::string_view>()>;

Source gunzipped(Source source);

// The value of `name` in a header such as: form-data; name="file"
std::optional<std::string> header_parameter(std::string_view header, std::string_view name);

// multipart/form-data
class Multipart {
 public:
  struct Part {
    std::string name;
    std::string file_name;
  };

  Multipart(Source source, std::string_view boundary);

  // Skips what is left of the last one.
  Answer<std::optional<Part>> next_part();
  // As a Source of that part.
  Answer<std::string_view> read_some();

 private:
  [[nodiscard]] std::string_view pending() const { return std::string_view(input_).substr(used_); }
  Answer<void> fill();

  Source source_;
  std::string delimiter_;
  std::string input_ = "\r\n";  // The first delimiter has no line before it.
  size_t used_ = 0;
};

}  // namespace cordon::serve
