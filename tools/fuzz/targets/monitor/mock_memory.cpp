#include "tools/fuzz/targets/monitor/mock_memory.h"

#include <sys/mman.h>

#include <algorithm>

namespace cordon::fuzz {
namespace {

using namespace platform;

constexpr Range kLow{kLayout.guest.start, kLayout.guest.start + MockMemory::kLowPages* kPageSize};
constexpr Range kHigh{kLayout.guest.end - MockMemory::kHighPages * kPageSize, kLayout.guest.end};

std::optional<size_t> index_of(Address at) {
  if (kLow.contains(at)) return (at - kLow.start) / kPageSize;
  if (kHigh.contains(at)) return MockMemory::kLowPages + (at - kHigh.start) / kPageSize;
  return std::nullopt;
}

// Calls `visit` with the index of each page of `range` that can hold anything.
template <class Visit>
void each_page(Range range, Visit visit) {
  for (const Range part : {range.clipped_to(kLow), range.clipped_to(kHigh)}) {
    for (Address at = part.start; at < part.end; at = at + kPageSize) visit(*index_of(at));
  }
}

}  // namespace

bool MockMemory::is_mapped(Range range) const {
  uint64_t size = 0;
  each_page(range, [&](size_t index) { size += pages_[index].mapped ? kPageSize : 0; });
  return size == range.size();
}

Result<void> MockMemory::apply(const Change& change) {
  if (const auto* map = std::get_if<Map>(&change)) {
    each_page(map->range, [&](size_t index) {
      pages_[index] = {true, map->protection, map->file};
    });
  } else if (const auto* unmap = std::get_if<Unmap>(&change)) {
    each_page(unmap->range, [&](size_t index) { pages_[index] = {}; });
  } else if (const auto* protect = std::get_if<Protect>(&change)) {
    if (!is_mapped(protect->range)) return Errno{ENOMEM};
    each_page(protect->range,
              [&](size_t index) { pages_[index].protection = protect->protection; });
  } else if (const auto* discard = std::get_if<Discard>(&change)) {
    each_page(discard->range, [&](size_t index) { pages_[index].bytes.clear(); });
  } else if (const auto* move = std::get_if<Move>(&change)) {
    if (!is_mapped(move->from)) return Errno{EFAULT};
    const Page first = pages_[*index_of(move->from.start)];
    if (!move->keep_source) each_page(move->from, [&](size_t index) { pages_[index] = {}; });
    each_page(move->to, [&](size_t index) { pages_[index] = first; });
  }
  return {};
}

size_t MockMemory::read(Address from, MutableBytes into) const {
  size_t done = 0;
  while (done < into.size()) {
    const std::optional<size_t> index = index_of(from + done);
    if (!index || pages_[*index].protection == PROT_NONE) break;
    const size_t offset = (from + done).value % kPageSize;
    static constexpr std::array<std::byte, kPageSize> kZeros{};
    const Bytes page = pages_[*index].bytes.empty() ? Bytes(kZeros) : Bytes(pages_[*index].bytes);
    done += copy_bytes(into.subspan(done), page.subspan(offset));
  }
  return done;
}

size_t MockMemory::write(Address to, Bytes from) {
  size_t done = 0;
  while (done < from.size()) {
    const std::optional<size_t> index = index_of(to + done);
    if (!index || (pages_[*index].protection & PROT_WRITE) == 0) break;
    std::vector<std::byte>& page = pages_[*index].bytes;
    page.resize(kPageSize);
    done += copy_bytes(std::span(page).subspan((to + done).value % kPageSize), from.subspan(done));
  }
  return done;
}

}  // namespace cordon::fuzz
