#pragma once

#include <map>

#include "netstack/stack/remote/spans.h"
#include "platform/base/budget.h"
#include "platform/base/bytes.h"

namespace cordon::net {

// The parts of a stream that have come ahead of their turn.
class EarlyData {
 public:
  struct Piece {
    std::vector<std::byte> bytes;
    bool ends = false;  // A FIN follows.
  };

  explicit EarlyData(Budget& memory) : charge_(memory) {}

  [[nodiscard]] bool empty() const { return pieces_.empty(); }
  // Drops it if all the pieces would then cost more than `limit`.
  void keep(uint64_t offset, Bytes data, bool ends, uint64_t limit);
  // What goes on from `offset`, if that is here. All that lies before is dropped.
  std::optional<Piece> take(uint64_t offset);
  // Fills in what is here, the latest arrival first (RFC 2018), and says how many that was.
  size_t describe(std::span<Span> blocks) const;

 private:
  std::multimap<uint64_t, Piece> pieces_;  // They may overlap.
  Spans held_;
  uint64_t latest_ = 0;
  Charge charge_;
};

}  // namespace cordon::net
