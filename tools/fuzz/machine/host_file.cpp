#include "tools/fuzz/machine/host_file.h"

#include <fcntl.h>

#include <algorithm>

#include "tools/fuzz/machine/descriptors.h"

namespace cordon::fuzz {
namespace {

constexpr uint64_t kMaxFileSize = INT64_MAX;

}  // namespace

Pages Pages::of(Bytes contents) {
  Pages pages;
  for (size_t offset = 0; offset < contents.size(); offset += kPageSize) {
    copy_bytes(*(pages.pages_[offset] = std::make_shared<Page>()), contents.subspan(offset));
  }
  return pages;
}

void Pages::read(uint64_t offset, MutableBytes into) const {
  const auto found = pages_.find(page_down(offset));
  if (found == pages_.end()) {
    std::memset(into.data(), 0, into.size());
  } else {
    copy_bytes(into, Bytes(*found->second).subspan(offset % kPageSize));
  }
}

bool Pages::write(uint64_t offset, Bytes from) {
  const auto found = pages_.find(page_down(offset));
  Page* page = found != pages_.end() ? found->second.get() : nullptr;
  if (page == nullptr || found->second.use_count() > 1) {
    if (!Descriptors::current().take_page()) return false;
    auto own = page != nullptr ? std::make_shared<Page>(*page) : std::make_shared<Page>();
    page = (pages_[page_down(offset)] = std::move(own)).get();
  }
  copy_bytes(MutableBytes(*page).subspan(offset % kPageSize), from);
  return true;
}

std::optional<uint64_t> Pages::find_data(uint64_t offset) const {
  const auto found = pages_.lower_bound(page_down(offset));
  return found != pages_.end() ? std::optional(std::max(found->first, offset)) : std::nullopt;
}

uint64_t Pages::find_hole(uint64_t offset) const {
  while (has(offset)) offset = page_down(offset) + kPageSize;
  return offset;
}

bool Pages::provide(uint64_t start, uint64_t end) {
  static const auto kZeros = std::make_shared<Page>();
  for (uint64_t offset = page_down(start); offset < end; offset += kPageSize) {
    if (has(offset)) continue;
    if (!Descriptors::current().take_page()) return false;
    pages_[offset] = kZeros;
  }
  return true;
}

void Pages::clear(uint64_t start, uint64_t end) {
  for (auto page = pages_.lower_bound(page_down(start));
       page != pages_.end() && page->first < end;) {
    const uint64_t from = std::max(start, page->first) - page->first;
    const uint64_t size = std::min(end - page->first, kPageSize) - from;
    if (size == kPageSize) {
      page = pages_.erase(page);
      continue;
    }
    page->second = std::make_shared<Page>(*page->second);
    std::memset(&(*page++->second)[from], 0, size);
  }
}

void Pages::move(uint64_t start, uint64_t end, uint64_t destination) {
  std::map<uint64_t, std::shared_ptr<Page>> moved;
  for (auto page = pages_.lower_bound(start); page != pages_.end() && page->first < end;) {
    moved[page->first - start + destination] = std::move(page->second);
    page = pages_.erase(page);
  }
  pages_.merge(moved);
}

std::shared_ptr<HostFile> HostFile::create(uint32_t mode) {
  auto file = std::make_shared<HostFile>();
  file->status.st_dev = 1;
  file->status.st_ino = Descriptors::current().take_inode_number();
  file->status.st_mode = mode;
  file->status.st_blksize = kPageSize;
  file->note_change(true);
  file->status.st_atim = file->status.st_ctim;
  return file;
}

HostFile::~HostFile() { Descriptors::current().free_inode_number(status.st_ino); }

struct stat HostFile::current_status() const {
  struct stat now = status;
  now.st_blocks = static_cast<int64_t>(pages.count() * (kPageSize / 512));
  return now;
}

size_t HostFile::read(uint64_t offset, MutableBytes into) const {
  if (offset >= size()) return 0;
  into = into.first(std::min(into.size(), size() - offset));
  for (size_t done = 0; done < into.size();) {
    const MutableBytes part = into.subspan(done, part_in_page(offset + done, into.size() - done));
    pages.read(offset + done, part);
    done += part.size();
  }
  return into.size();
}

Result<size_t> HostFile::write(uint64_t offset, Bytes from) {
  if (offset > kMaxFileSize || from.size() > kMaxFileSize - offset) return Errno{EINVAL};
  size_t done = 0;
  while (done < from.size()) {
    const Bytes part = from.subspan(done, part_in_page(offset + done, from.size() - done));
    if (!pages.write(offset + done, part)) break;
    done += part.size();
  }
  if (done == 0) return from.empty() ? Result<size_t>(done) : Errno{ENOSPC};
  status.st_size = static_cast<int64_t>(std::max(size(), offset + done));
  note_change(true);
  return done;
}

Result<void> HostFile::resize(uint64_t size) {
  if (size > kMaxFileSize) return Errno{EINVAL};
  pages.clear(size, UINT64_MAX);
  status.st_size = static_cast<int64_t>(size);
  note_change(true);
  return {};
}

Result<void> HostFile::allocate(int mode, uint64_t offset, uint64_t size) {
  if (offset > kMaxFileSize || size == 0 || size > kMaxFileSize) return Errno{EINVAL};
  if (size > kMaxFileSize - offset) return Errno{EFBIG};
  if ((mode & ~(FALLOC_FL_KEEP_SIZE | FALLOC_FL_PUNCH_HOLE | FALLOC_FL_ZERO_RANGE)) != 0) {
    return Errno{EOPNOTSUPP};
  }
  if ((mode & ~FALLOC_FL_KEEP_SIZE) != 0) pages.clear(offset, offset + size);
  if ((mode & FALLOC_FL_PUNCH_HOLE) == 0 && !pages.provide(offset, offset + size))
    return Errno{ENOSPC};
  if ((mode & FALLOC_FL_KEEP_SIZE) == 0)
    status.st_size = static_cast<int64_t>(std::max(this->size(), offset + size));
  note_change(true);
  return {};
}

void HostFile::note_change(bool of_contents) {
  const Duration now = Descriptors::current().host().now(platform::Host::Clock::kRealtime);
  status.st_ctim = {now.in_seconds(), now.subsecond_nanoseconds()};
  if (of_contents) status.st_mtim = status.st_ctim;
}

}  // namespace cordon::fuzz
