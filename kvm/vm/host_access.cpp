// Reading and writing an address space from outside the VM.
#include "kvm/vm/guarded.h"
#include "kvm/vm/virtual_memory.h"
#include "platform/base/defer.h"

namespace cordon::kvm {

// Calls `copy` with each page's part of the range and the count so far, until it falls short. A
// null address stands for zeros that nobody has touched.
template <class Copy>
size_t VirtualMemory::transfer(Address start, size_t size, Touch touch, Copy copy) {
  size_t done = 0;
  while (done < size) {
    const Address at = start + done;
    const Address page{page_down(at.value)};
    const size_t wanted = std::min(size - done, kPageSize - (at - page));
    // Taken for each page, so that a long copy holds up nobody's faults.
    const std::lock_guard lock(mutex_);
    std::byte* host = nullptr;
    const Area* area = touch == Touch::kRead ? areas_.find(page) : nullptr;
    if (area == nullptr || area->is_file() || area->protection == PROT_NONE ||
        !table_.find(page).empty()) {
      const Result<Entry> entry = resolve(page, touch, Reach::kAround);
      if (!entry.ok()) break;
      host = vm_.memory.host(entry->address() + (at - page));
    }
    const size_t copied = copy(host, done, wanted);
    done += copied;
    if (copied != wanted) break;
  }
  return done;
}

size_t VirtualMemory::read(Address from, MutableBytes into) {
  if (kVdsoRange.contains(from)) {
    return copy_bytes(into, vm_.system.vdso().subspan(from - kVdsoRange.start));
  }
  return transfer(from, into.size(), Touch::kRead,
                  [&](const std::byte* host, size_t done, size_t size) {
                    if (host != nullptr) return guarded::copy(&into[done], host, size);
                    std::ranges::fill(into.subspan(done, size), std::byte{});
                    return size;
                  });
}

size_t VirtualMemory::write(Address to, Bytes from) {
  return transfer(to, from.size(), Touch::kWrite, [&](std::byte* host, size_t done, size_t size) {
    return guarded::copy(host, &from[done], size);
  });
}

Result<bool> VirtualMemory::compare_exchange(Address word, uint32_t expected, uint32_t desired) {
  if (word.value % sizeof expected != 0) return Errno{EINVAL};
  Result<bool> result = Errno{EFAULT};
  transfer(word, sizeof expected, Touch::kWrite, [&](std::byte* host, size_t, size_t size) {
    result = guarded::compare_exchange(host, expected, desired);
    return size;
  });
  return result;
}

// A page of a file is resident if the host has it cached, whether or not the guest has touched it.
Result<void> VirtualMemory::residency_in(const Area& area, MutableBytes pages) {
  std::vector<Physical> acquired;
  const Defer release([&] { vm_.windows.release(acquired); });
  Address page = area.range.start;
  for (std::byte& answer : pages) {
    const Entry entry = table_.find(page);
    answer = {};
    if (!entry.empty()) {
      TRY(vm_.memory.residency(entry.address(), {&answer, 1}));
    } else if (area.is_file()) {
      acquired.push_back(TRY(acquire_file_page(area, page)));
      TRY(vm_.memory.residency(acquired.back(), {&answer, 1}));
    }
    page = page + kPageSize;
  }
  return {};
}

Result<void> VirtualMemory::residency(Address start, MutableBytes pages) {
  if (!page_aligned(start.value)) return Errno{EINVAL};
  while (!pages.empty()) {
    const std::lock_guard lock(mutex_);
    const Area* area = areas_.find(start);
    if (area == nullptr) return Errno{ENOMEM};
    const uint64_t size = std::min(pages.size() * kPageSize, FileWindows::kSize);
    const Area part = area->clipped_to({start, start + size});
    const size_t count = part.range.size() / kPageSize;
    TRY(residency_in(part, pages.first(count)));
    pages = pages.subspan(count);
    start = part.range.end;
  }
  return {};
}

}  // namespace cordon::kvm
