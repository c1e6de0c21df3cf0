// The file through which the guest gets its steps and gives its results.
#pragma once

#include "platform/base/bytes.h"
#include "tools/cordon/replay/trace.h"

namespace cordon::replay {

class BoardFile {
 public:
  explicit BoardFile(const Script& script);

  static std::string_view path();  // In the guest.
  [[nodiscard]] Bytes contents() const { return contents_; }
  // The guest may have written anything there, so only results are taken from it.
  [[nodiscard]] Outcome<Trace> read_trace(int file) const;

 private:
  struct Extent {
    size_t offset;
    size_t size;
  };

  size_t append(Bytes bytes);
  void add_recipe(size_t index, const program::Step& step);

  std::vector<std::byte> contents_;
  std::vector<uint32_t> tasks_;               // These two are by step.
  std::vector<std::vector<Extent>> outputs_;  //
};

}  // namespace cordon::replay
