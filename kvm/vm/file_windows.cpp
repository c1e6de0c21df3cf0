#include "kvm/vm/file_windows.h"

#include <sys/mman.h>

#include <algorithm>

namespace cordon::kvm {
namespace {

Result<void*> map_file(const MappedFile& file, uint64_t offset, void* at, uint64_t size) {
  void* start = mmap(at, size, file.writable ? PROT_READ | PROT_WRITE : PROT_READ,
                     at != nullptr ? MAP_SHARED | MAP_FIXED : MAP_SHARED, file.fd->get(),
                     static_cast<off_t>(offset));
  if (start == MAP_FAILED) return Errno::last();
  return start;
}

// The range must never be free, or the host could put something of its own there.
void blank(void* window) {
  constexpr int kFlags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED;
  CHECK(mmap(window, FileWindows::kSize, PROT_NONE, kFlags, -1, 0) == window);
}

}  // namespace

Result<MappedFile> MappedFile::check(SharedFd fd, bool wants_writing) {
  MappedFile file{std::move(fd), wants_writing};
  const Result<void*> trial = map_file(file, 0, nullptr, kPageSize);
  if (wants_writing && trial.failed_with(EACCES)) return check(file.fd, false);
  if (!trial.ok()) return trial.error();
  munmap(*trial, kPageSize);
  return file;
}

Result<Physical> FileWindows::open(const MappedFile& file, uint64_t offset) {
  if (vacant_.empty()) {
    const Physical chunk = TRY(memory_.add_chunk(PhysicalMemory::Use::kFileWindows));
    for (uint64_t end = PhysicalMemory::kChunkSize; end != 0; end -= kSize) {
      vacant_.push_back(chunk + end - kSize);
    }
  }
  const Physical window = vacant_.back();
  // A file system that refuses late would leave a hole. A trial elsewhere finds that out first.
  munmap(TRY(map_file(file, offset, nullptr, kSize)), kSize);
  CHECK(map_file(file, offset, memory_.host(window), kSize).ok());
  vacant_.pop_back();
  windows_.emplace(window, Window{places_.emplace(std::pair(file, offset), window).first, 0});
  return window;
}

void FileWindows::close(Physical window) {
  blank(memory_.host(window));
  places_.erase(windows_.extract(window).mapped().place);
  vacant_.push_back(window);
}

Result<Physical> FileWindows::acquire(const MappedFile& file, uint64_t offset) {
  const uint64_t start = align_down(offset, kSize);
  const std::lock_guard lock(mutex_);
  const auto place = places_.find({file, start});
  const Physical window = place != places_.end() ? place->second : TRY(open(file, start));
  ++windows_.at(window).users;
  return window + (offset - start);
}

void FileWindows::add_users(Physical page, uint64_t count) {
  const std::lock_guard lock(mutex_);
  windows_.at(align_down(page, kSize)).users += count;
}

void FileWindows::release(std::span<const Physical> pages) {
  const std::lock_guard lock(mutex_);
  while (!pages.empty()) {
    const Physical window = align_down(pages[0], kSize);
    const auto elsewhere = [&](Physical page) { return align_down(page, kSize) != window; };
    const auto count = static_cast<size_t>(std::ranges::find_if(pages, elsewhere) - pages.begin());
    if ((windows_.at(window).users -= count) == 0) close(window);
    pages = pages.subspan(count);
  }
}

}  // namespace cordon::kvm
