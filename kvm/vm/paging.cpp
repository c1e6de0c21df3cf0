// Demand paging and copy-on-write. Leaving the VM costs far more than filling an entry, so a fault
// maps many pages where that shows in nothing but speed.
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "kvm/vm/guarded.h"
#include "kvm/vm/virtual_memory.h"
#include "platform/base/defer.h"

namespace cordon::kvm {
namespace {

using Touch = VirtualMemory::Touch;

constexpr uint64_t kCluster = 16 * kPageSize;
constexpr uint64_t kMaxAhead = kMiB;

Range cluster_around(Address page) {
  const Address start{align_down(page.value, kCluster)};
  return {start, start + kCluster};
}

bool allows(Entry entry, Touch touch) {
  return entry.has(Entry::kPresent) && (touch != Touch::kWrite || entry.has(Entry::kWritable)) &&
         (touch != Touch::kFetch || !entry.has(Entry::kNoExecute));
}

// The part of the area that shares a window with `page`, and that the file has.
Range window_around(const Area& area, Address page) {
  struct stat status {};
  if (syscall(SYS_fstat, area.file.fd->get(), &status) != 0) return {};
  const uint64_t offset = area.offset_of(page);
  const uint64_t start = align_down(offset, FileWindows::kSize);
  const uint64_t end =
      std::min(start + FileWindows::kSize, page_up(static_cast<uint64_t>(status.st_size)));
  if (end <= offset) return {};
  return {page - std::min(offset - start, page - area.range.start),
          std::min(area.range.end, page + (end - offset))};
}

Result<void> read_page(const Area& area, Address page, std::byte* into) {
  const auto offset = static_cast<off_t>(area.offset_of(page));
  const ssize_t size = pread(area.file.fd->get(), into, kPageSize, offset);
  if (size <= 0) return Errno{EFAULT};
  std::fill(into + size, into + kPageSize, std::byte{});
  return {};
}

}  // namespace

Result<void> VirtualMemory::handle_fault(Address address, Touch touch, Reach reach) {
  if (Range{{SYSTEM_CLOCK}, shortcut::kEntry + kPageSize}.contains(address)) return Errno{EACCES};
  const std::lock_guard lock(mutex_);
  TRY(resolve({page_down(address.value)}, touch, reach));
  return {};
}

Result<Entry> VirtualMemory::resolve(Address page, Touch touch, Reach reach) {
  if (!kGuestRange.contains(page)) return Errno{ENXIO};
  const Entry entry = table_.find(page);
  if (allows(entry, touch)) return entry;
  const Area* area = areas_.find(page);
  if (area == nullptr) return Errno{ENXIO};
  if (!allows(Entry::page(0, 0, area->protection), touch)) return Errno{EACCES};

  if (entry.empty() && !area->is_file()) {
    TRY(map_zeros(*area, page, touch, reach));
  } else if (area->shared || touch != Touch::kWrite) {
    TRY(map_file(*area, page, touch, reach));
  } else {
    reclaim_around(*area, page);
    if (!allows(table_.find(page), touch)) TRY(make_private(*area, page));
  }
  return table_.find(page);
}

Result<void> VirtualMemory::populate(const Area& area, Touch touch) {
  std::vector<Physical> to_write;
  for (Address page = area.range.start; page < area.range.end; page = page + kPageSize) {
    const Entry entry = TRY(resolve(page, touch, area.is_file() ? Reach::kAround : Reach::kExact));
    if (touch == Touch::kWrite && entry.has(Entry::kFrame)) {
      to_write.push_back(entry.address());
    } else {
      TRY(guarded::touch(vm_.memory.host(entry.address()), touch == Touch::kWrite));
    }
  }
  vm_.frames.prefault(to_write);
  return {};
}

// Does now what the first faults in a segment of a program would do. It is only a hint.
void VirtualMemory::map_ahead(const Area& area) {
  const bool is_small = area.range.size() <= 2 * kCluster;
  const auto is_read_only = [&] {
    const Result<MappedFile> file = MappedFile::check(area.file.fd, /*wants_writing=*/true);
    return file.ok() && !file->writable;
  };
  if (area.is_file() && is_small && (area.protection & PROT_WRITE) != 0 && is_read_only()) {
    // Relocation writes to most of it, and the file is unlikely to change under the rest.
    ignore(populate(area, Touch::kWrite));
  } else if (area.is_file() || is_small) {
    ignore(resolve(area.range.start, Touch::kRead, Reach::kAround));
  }
}

// How much lies just before the page, if the guest seems to have written all of it.
uint64_t VirtualMemory::filled_before(const Area& area, Address page) const {
  const uint64_t most = std::min(2 * kMaxAhead, page - area.range.start);
  uint64_t size = 0;
  while (size < most && !table_.find(page - size - kPageSize).empty()) size += kPageSize;
  if (size < kCluster) return 0;
  std::array<std::byte, 1> resident{};
  // If the host does not answer, it counts as no.
  ignore(vm_.memory.residency(table_.find(page - kPageSize).address(), resident));
  return resident[0] != std::byte{} ? size : 0;
}

// The neighbours cost the host no memory until they are touched. But a guest that is filling memory
// in order is about to touch them, and then the host supplies them at once.
Result<void> VirtualMemory::map_zeros(const Area& area, Address page, Touch touch, Reach reach) {
  const bool writing = touch == Touch::kWrite;
  const auto map_one = [&](Address at, Frames::Need need) -> Result<Physical> {
    TRY(table_.prepare(at));
    const Physical frame = TRY(vm_.frames.allocate(need, rank_));
    add_page(at, Entry::page(frame, Entry::kFrame, area.protection));
    return frame;
  };
  TRY(map_one(page, writing ? Frames::Need::kZeros : Frames::Need::kPerhaps));
  if (reach == Reach::kExact) return {};

  const uint64_t ahead = writing ? align_up(filled_before(area, page) / 2, kCluster) : 0;
  const Range wanted = ahead != 0 ? Range{page, page + ahead} : cluster_around(page);
  const Range range = wanted.clipped_to(area.range);
  std::vector<Physical> frames;
  for (Address at = range.start; at < range.end; at = at + kPageSize) {
    if (!table_.find(at).empty()) continue;
    // The last is left to the guest, to show whether it is still filling.
    const bool now = ahead != 0 && at + kPageSize != range.end;
    const auto frame = map_one(at, now ? Frames::Need::kZeros : Frames::Need::kPerhaps);
    if (!frame.ok()) break;
    if (now) frames.push_back(*frame);
  }
  vm_.frames.prefault(frames);
  return {};
}

Result<Physical> VirtualMemory::acquire_file_page(const Area& area, Address page) {
  constexpr int kMaxEvictions = 1000;
  for (int evictions = 0; evictions < kMaxEvictions; ++evictions) {
    const Result<Physical> place = vm_.windows.acquire(area.file, area.offset_of(page));
    if (place.ok()) return place;
    if (!place.failed_with(ENOMEM)) return Errno{EFAULT};
    drop_pages(kGuestRange, Entry::kFile);
    vm_.file_users.evict_all_but(*this);
  }
  return Errno{ENOMEM};
}

// When the host cannot supply a page, KVM does not say which it was. So the page that faulted is
// tried first, and an exact fault allows only what was tried.
Result<void> VirtualMemory::map_file(const Area& area, Address page, Touch touch, Reach reach) {
  const Physical place = TRY(acquire_file_page(area, page));
  const Defer release([&] { vm_.windows.release({&place, 1}); });
  TRY(guarded::touch(vm_.memory.host(place), touch == Touch::kWrite));
  TRY(table_.prepare(page));

  Entry entry = entry_for(area, place, Entry::kFile);
  if (reach == Reach::kExact && touch != Touch::kWrite) entry = entry.read_only();
  if (!table_.find(page).empty()) {
    table_.grant(page, entry);
    return {};
  }
  add_page(page, entry);
  uint64_t added = 1;
  const Range range = reach == Reach::kAround ? window_around(area, page) : Range{};
  for (Address at = range.start; at < range.end; at = at + kPageSize) {
    if (!table_.find(at).empty() || !table_.prepare(at).ok()) continue;
    add_page(at, entry_for(area, place + (at - page), Entry::kFile));
    ++added;
  }
  vm_.windows.add_users(place, added);
  return {};
}

// Frames that a fork shared need no copy once the other side has let go of them.
void VirtualMemory::reclaim_around(const Area& area, Address page) {
  const Range range = cluster_around(page).clipped_to(area.range);
  for (Address at = range.start; at < range.end; at = at + kPageSize) {
    const Entry entry = table_.find(at);
    if (entry.has(Entry::kFrame) && !entry.has(Entry::kWritable)) {
      table_.grant(at, entry_for(area, entry.address(), Entry::kFrame));
    }
  }
}

Result<void> VirtualMemory::make_private(const Area& area, Address page) {
  TRY(table_.prepare(page));
  const Physical frame = TRY(vm_.frames.allocate(Frames::Need::kScratch, rank_));
  const Entry old = table_.find(page);
  if (old.has(Entry::kFrame)) {
    std::memcpy(vm_.memory.host(frame), vm_.memory.host(old.address()), kPageSize);
  } else if (const Result<void> filled = read_page(area, page, vm_.memory.host(frame));
             !filled.ok()) {
    vm_.frames.release({frame});
    return filled;
  }

  const Entry entry = Entry::page(frame, Entry::kFrame, area.protection);
  if (old.empty()) {
    add_page(page, entry);
    return {};
  }
  // No thread may write to the copy while another still reads the original.
  Revocation revocation;
  revocation.add_page(old);
  table_.edit({page, page + kPageSize}, revocation,
              [&](Address, Entry) { return Entry::page(frame, Entry::kFrame, PROT_NONE); });
  commit(revocation);
  table_.grant(page, entry);
  return {};
}

}  // namespace cordon::kvm
