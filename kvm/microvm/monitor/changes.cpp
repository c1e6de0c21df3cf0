#include "kvm/microvm/monitor/changes.h"

#include <sys/mman.h>

#include "platform/base/arithmetic.h"

namespace cordon::microvm {
namespace {

using Kind = Change::Kind;

bool has(const Change& change, uint32_t option) { return (change.options & option) != 0; }

uint32_t known_options(Kind kind) {
  switch (kind) {
    case Kind::kMap:
      return Change::kShared | Change::kFromFile | Change::kPopulated | Change::kSparse;
    case Kind::kMove: return Change::kKeepSource;
    case Kind::kPopulate: return Change::kForWriting;
    case Kind::kPin: return Change::kOnTouch;
    default: return 0;
  }
}

bool sets_only_what_it_uses(const Change& change) {
  const bool protects = change.kind == Kind::kMap || change.kind == Kind::kProtect;
  const uint32_t known_protection = protects ? kReadable | kWritable | kExecutable : 0;
  return (change.options & ~known_options(change.kind)) == 0 &&
         (change.protection & ~known_protection) == 0 &&
         (has(change, Change::kFromFile) || (change.file == 0 && change.offset == 0)) &&
         (change.kind == Kind::kMove || change.to == Range{});
}

uint32_t host_protection(const Change& change) {
  const auto bit = [&](uint32_t ours, uint32_t hosts) {
    return (change.protection & ours) != 0 ? hosts : 0;
  };
  return bit(kReadable, PROT_READ) | bit(kWritable, PROT_WRITE) | bit(kExecutable, PROT_EXEC);
}

Result<platform::Map> decode_map(const Change& change, const HandleTable& handles) {
  platform::Map map{.range = change.range,
                    .protection = host_protection(change),
                    .shared = has(change, Change::kShared),
                    .offset = change.offset,
                    .populate = has(change, Change::kPopulated),
                    .sparse = has(change, Change::kSparse)};
  if (has(change, Change::kFromFile)) map.file = TRY(handles.get<SharedFd>(change.file));
  if ((map.shared && !map.file) || !page_aligned(map.offset)) return Errno{EINVAL};
  if (map.offset > INT64_MAX - map.range.size()) return Errno{EOVERFLOW};
  return map;
}

Result<platform::Move> decode_move(const Change& change, Range guest) {
  const platform::Move move{change.range, change.to, has(change, Change::kKeepSource)};
  if (!is_page_range(move.to, guest) || move.to.size() < move.from.size()) return Errno{EINVAL};
  const bool grows_in_place = move.to.start == move.from.start && move.to != move.from;
  if (grows_in_place ? move.keep_source : move.to.overlaps(move.from)) return Errno{EINVAL};
  return move;
}

}  // namespace

bool is_page_range(Range range, Range guest) {
  return !range.empty() && page_aligned(range.start.value) && page_aligned(range.end.value) &&
         guest.contains(range);
}

Result<platform::Change> decode_change(const Change& change, Range guest,
                                       const HandleTable& handles) {
  using When = platform::Pin::When;
  const Range range = change.range;
  if (!is_page_range(range, guest) || !sets_only_what_it_uses(change)) return Errno{EINVAL};
  switch (change.kind) {
    case Kind::kMap: return TRY(decode_map(change, handles));
    case Kind::kUnmap: return platform::Unmap{range};
    case Kind::kProtect: return platform::Protect{range, host_protection(change)};
    case Kind::kMove: return TRY(decode_move(change, guest));
    case Kind::kPopulate: return platform::Populate{range, has(change, Change::kForWriting)};
    case Kind::kDiscard: return platform::Discard{range};
    case Kind::kPin:
      return platform::Pin{range, has(change, Change::kOnTouch) ? When::kOnTouch : When::kNow};
    case Kind::kUnpin: return platform::Pin{range, When::kNever};
  }
  return Errno{EINVAL};
}

bool is_plain_memory(const Change& change) {
  return change.kind != Kind::kMove && change.kind != Kind::kPin && change.kind != Kind::kUnpin &&
         !has(change, Change::kFromFile) && (change.protection & kExecutable) == 0;
}

}  // namespace cordon::microvm
