#include "kvm/vm/frames.h"

#include <sys/mman.h>

#include <algorithm>

namespace cordon::kvm {
namespace {

constexpr uint64_t kChunkSize = PhysicalMemory::kChunkSize;

}  // namespace

uint32_t& Frames::users(Physical frame) {
  return users_[frame / kChunkSize][frame % kChunkSize / kPageSize];
}

Result<Physical> Frames::take_cold() {
  if (cold_.empty()) {
    const Physical chunk = TRY(memory_.add_chunk(PhysicalMemory::Use::kFrames));
    users_.resize(chunk / kChunkSize);
    users_.emplace_back(kChunkSize / kPageSize);
    cold_.push_back({chunk, kChunkSize});
  }
  Run& run = cold_.back();
  const Physical frame = run.start;
  run = {frame + kPageSize, run.size - kPageSize};
  if (run.size == 0) cold_.pop_back();
  return frame;
}

Result<Physical> Frames::allocate(Need need, Rank rank) {
  std::unique_lock lock(mutex_);
  if (taken_ >= ceiling_for(rank, memory_.span_for(PhysicalMemory::Use::kFrames))) {
    return Errno{ENOMEM};
  }
  const bool warm = need != Need::kPerhaps && !warm_.empty();
  const Physical frame = warm ? warm_.back() : TRY(take_cold());
  if (warm) warm_.pop_back();
  users(frame) = 1;
  taken_ += kPageSize;
  lock.unlock();
  if (warm && need == Need::kZeros) std::memset(memory_.host(frame), 0, kPageSize);
  return frame;
}

void Frames::prefault(std::span<const Physical> frames) const {
  // If this fails, the pages come one by one.
  for_each_run(frames, [&](Physical start, uint64_t size) {
    madvise(memory_.host(start), size, MADV_POPULATE_WRITE);
  });
}

void Frames::add_user(Physical frame) {
  const std::lock_guard lock(mutex_);
  ++users(frame);
}

uint32_t Frames::count_users(Physical frame) {
  const std::lock_guard lock(mutex_);
  return users(frame);
}

void Frames::release(std::vector<Physical> frames) {
  std::unique_lock lock(mutex_);
  std::erase_if(frames, [&](Physical frame) { return --users(frame) != 0; });
  for (; !frames.empty() && warm_.size() < kMaxWarm; frames.pop_back()) {
    warm_.push_back(frames.back());
    taken_ -= kPageSize;
  }
  lock.unlock();
  if (frames.empty()) return;

  std::ranges::sort(frames);
  std::vector<Run> runs;
  for_each_run(frames, [&](Physical start, uint64_t size) {
    memory_.discard(start, size);
    runs.push_back({start, size});
  });
  lock.lock();
  cold_.insert(cold_.end(), runs.rbegin(), runs.rend());
  taken_ -= frames.size() * kPageSize;
}

}  // namespace cordon::kvm
