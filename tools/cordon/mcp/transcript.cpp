#include "tools/cordon/mcp/transcript.h"

#include <fmt/core.h>

namespace cordon::mcp {

using oci::Json;

void Transcript::add(std::string_view text) {
  if (text.empty()) return;
  size_ += text.size();
  is_in_line_ = text.back() != '\n';
  const size_t room = std::min(kHalf - head_.size(), text.size());
  head_ += text.substr(0, room);
  tail_ += text.substr(room);
  if (tail_.size() > kHalf) tail_.erase(0, tail_.size() - kHalf);
}

void Transcript::add_line(std::string_view text) {
  if (is_in_line_) add("\n");
  add(text);
  if (is_in_line_) add("\n");
}

void Transcript::add_image(std::string_view type, const std::string& base64) {
  if (image_bytes_ + base64.size() > kMaxImageBytes) {
    return add_line(
        fmt::format("[an image is left out: the limit is {} MiB in all]", kMaxImageBytes / kMiB));
  }
  image_bytes_ += base64.size() + kKiB;
  images_.push_back(Json::object().set("type", "image").set("mimeType", type).set("data", base64));
}

void Transcript::fail(std::string_view reason) {
  has_failed_ = true;
  add_line(reason);
}

Json Transcript::finish() const {
  const uint64_t lost = size_ - head_.size() - tail_.size();
  const std::string gap = lost == 0 ? "" : fmt::format("\n[{} bytes are left out]\n", lost);
  Json content = Json::array();
  if (size_ != 0 || images_.empty())
    content.push(Json::object().set("type", "text").set("text", head_ + gap + tail_));
  for (const Json& image : images_) content.push(image);
  return Json::object().set("content", content).set("isError", Json::truth(has_failed_));
}

}  // namespace cordon::mcp
