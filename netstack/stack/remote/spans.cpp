#include "netstack/stack/remote/spans.h"

#include <algorithm>

namespace cordon::net {

uint64_t Spans::missing(Span span) const {
  uint64_t count = span.size();
  for (const Span& held : spans_) {
    count -= Span{std::max(held.begin, span.begin), std::min(held.end, span.end)}.size();
  }
  return count;
}

Span Spans::first_gap(Span span) const {
  for (const Span& held : spans_) {
    if (held.begin > span.begin) return {span.begin, std::min(span.end, held.begin)};
    span.begin = std::max(span.begin, held.end);
  }
  return span;
}

bool Spans::add(Span span) {
  if (span.empty()) return true;
  const auto first = std::partition_point(spans_.begin(), spans_.end(),
                                          [&](const Span& held) { return held.end < span.begin; });
  const auto last = std::partition_point(first, spans_.end(),
                                         [&](const Span& held) { return held.begin <= span.end; });
  if (first != last) {
    span = {std::min(span.begin, first->begin), std::max(span.end, std::prev(last)->end)};
  } else if (spans_.size() == kCapacity) {
    return false;
  }
  spans_.insert(spans_.erase(first, last), span);
  return true;
}

void Spans::drop_before(uint64_t offset) {
  std::erase_if(spans_, [&](const Span& held) { return held.end <= offset; });
  if (!spans_.empty()) spans_.front().begin = std::max(spans_.front().begin, offset);
}

}  // namespace cordon::net
