#include "netstack/stack/remote/early_data.h"

#include <algorithm>

namespace cordon::net {
namespace {

constexpr uint64_t kPieceCost = 128;

}  // namespace

void EarlyData::keep(uint64_t offset, Bytes data, bool ends, uint64_t limit) {
  const Span span{offset, offset + data.size() + (ends ? 1 : 0)};
  latest_ = offset;
  const uint64_t before = charge_.amount();
  const uint64_t after = before + kPieceCost + data.size();
  if (held_.missing(span) == 0 || after > limit || !charge_.resize(after).ok()) return;
  if (!held_.add(span)) return charge_.resize(before).take();
  pieces_.emplace(offset, Piece{{data.begin(), data.end()}, ends});
}

std::optional<EarlyData::Piece> EarlyData::take(uint64_t offset) {
  held_.drop_before(offset);
  while (!pieces_.empty() && pieces_.begin()->first <= offset) {
    auto entry = pieces_.extract(pieces_.begin());
    Piece& piece = entry.mapped();
    charge_.resize(charge_.amount() - kPieceCost - piece.bytes.size()).take();
    const uint64_t known = offset - entry.key();
    if (known >= piece.bytes.size() + (piece.ends ? 1 : 0)) continue;
    piece.bytes.erase(piece.bytes.begin(), piece.bytes.begin() + static_cast<ptrdiff_t>(known));
    return std::move(piece);
  }
  return std::nullopt;
}

size_t EarlyData::describe(std::span<Span> blocks) const {
  const auto is_latest = [&](const Span& span) {
    return span.begin <= latest_ && latest_ < span.end;
  };
  const std::span<const Span> all = held_.all();
  size_t count = 0;
  if (const auto latest = std::find_if(all.begin(), all.end(), is_latest); latest != all.end()) {
    blocks[count++] = *latest;
  }
  for (auto span = all.rbegin(); span != all.rend() && count < blocks.size(); ++span) {
    if (!is_latest(*span)) blocks[count++] = *span;
  }
  return count;
}

}  // namespace cordon::net
