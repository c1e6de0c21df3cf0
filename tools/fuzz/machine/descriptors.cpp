#include "tools/fuzz/machine/descriptors.h"

#include <poll.h>

namespace cordon::fuzz {
namespace {

// Above any real one, so that a host call that has escaped the seam fails.
constexpr size_t kFirstFd = 1 << 30;

Descriptors* current_descriptors = nullptr;

}  // namespace

size_t Description::bytes_waiting() const {
  size_t size = 0;
  for (const Packet& packet : received) size += packet.bytes.size();
  return size;
}

uint32_t Description::events() const {
  if (!is_paired) return POLLIN | POLLRDNORM | POLLOUT | POLLWRNORM;
  const uint32_t input = received.empty() ? 0 : POLLIN | POLLRDNORM;
  const auto other = peer.lock();
  if (!other) return input | POLLHUP | (file->is(S_IFSOCK) ? POLLIN | POLLRDNORM : 0U);
  return input | (other->bytes_waiting() < kCapacity ? POLLOUT | POLLWRNORM : 0U);
}

Descriptors::Descriptors(Scheduler& host) : host_(host) {
  CHECK(std::exchange(current_descriptors, this) == nullptr);
}

Descriptors::~Descriptors() {
  for (const auto& leaked : table_) CHECK(leaked == nullptr);
  current_descriptors = nullptr;
}

bool Descriptors::take_copy(size_t size) {
  // A call that keeps giving way spends long on each byte, as typing at a terminal does.
  if (host_.current() != nullptr && host_.current()->yields > 1) return false;
  bytes_copied_ += size;
  return !has_refused_copy();
}

uint64_t Descriptors::take_inode_number() {
  if (free_inode_numbers_.empty()) return ++last_inode_number_;
  const uint64_t number = free_inode_numbers_.back();
  free_inode_numbers_.pop_back();
  return number;
}

Descriptors& Descriptors::current() {
  CHECK(current_descriptors != nullptr);
  return *current_descriptors;
}

UniqueFd Descriptors::add(std::shared_ptr<Description> description) {
  table_.push_back(std::move(description));
  return UniqueFd(static_cast<int>(kFirstFd + table_.size() - 1));
}

UniqueFd Descriptors::open(std::shared_ptr<HostFile> file, bool is_writable) {
  return add(std::make_shared<Description>(Description{std::move(file), is_writable}));
}

std::pair<UniqueFd, UniqueFd> Descriptors::create_pair(uint32_t type) {
  const Description end{.file = HostFile::create(type | 0600), .is_paired = true};
  const auto first = std::make_shared<Description>(end);
  const auto second = std::make_shared<Description>(end);
  first->peer = second;
  second->peer = first;
  UniqueFd earlier = add(first);
  return {std::move(earlier), add(second)};
}

const std::shared_ptr<Description>& Descriptors::share(int fd) const {
  const size_t index = static_cast<size_t>(fd) - kFirstFd;
  const bool descriptor_is_open = index < table_.size() && table_[index] != nullptr;
  CHECK(descriptor_is_open);
  return table_[index];
}

void Descriptors::close(int fd) {
  const bool is_paired = at(fd).is_paired;
  table_[static_cast<size_t>(fd) - kFirstFd].reset();
  if (is_paired) note_change();
}

void Descriptors::note_change() const {
  if (on_change) on_change();
}

}  // namespace cordon::fuzz
