// What platform/base/host_io.h means in the in-process machine. host_io.cpp here takes the place of
// the real one at link time, so the sentry has no way to a real descriptor.
#pragma once

#include <deque>
#include <vector>

#include "tools/fuzz/machine/host_file.h"
#include "tools/fuzz/machine/scheduler.h"

namespace cordon::fuzz {

// An open file, or one end of a pair, which serves for a pipe and for either kind of socket.
struct Description {
  struct Packet {
    std::vector<std::byte> bytes;
    std::vector<std::shared_ptr<Description>> enclosed;
  };
  static constexpr size_t kCapacity = 64 * kKiB;

  [[nodiscard]] uint32_t events() const;
  [[nodiscard]] size_t bytes_waiting() const;

  std::shared_ptr<HostFile> file;
  bool is_writable = true;
  uint64_t offset = 0;

  bool is_paired = false;
  bool can_fill = false;  // With packets, as any stream can.
  std::weak_ptr<Description> peer;
  std::deque<Packet> received;
  // Called when a packet has come. This is how the other processes answer, with no thread.
  std::function<void()> on_packet;
};

class Descriptors {
 public:
  // There is one at a time, since host_io.h has only functions.
  explicit Descriptors(Scheduler& host);
  Descriptors(const Descriptors&) = delete;
  Descriptors& operator=(const Descriptors&) = delete;
  // All have been closed.
  ~Descriptors();
  static Descriptors& current();

  UniqueFd add(std::shared_ptr<Description> description);
  UniqueFd open(std::shared_ptr<HostFile> file, bool is_writable);
  // `type` is S_IFIFO or S_IFSOCK.
  std::pair<UniqueFd, UniqueFd> create_pair(uint32_t type);
  // Using a descriptor that is not open is a finding. No number is given out twice.
  [[nodiscard]] const std::shared_ptr<Description>& share(int fd) const;
  [[nodiscard]] Description& at(int fd) const { return *share(fd); }
  void close(int fd);
  void note_change() const;

  [[nodiscard]] Scheduler& host() const { return host_; }
  // As on ext4, a number is used again as soon as its file has gone.
  uint64_t take_inode_number();
  void free_inode_number(uint64_t number) { free_inode_numbers_.push_back(number); }
  // These bound a program's memory and time. Neither is ever given back.
  bool take_page() { return ++pages_taken_ <= 2048; }
  bool take_copy(size_t size);
  [[nodiscard]] bool has_refused_copy() const { return bytes_copied_ > 6 * kMiB; }

  std::function<void()> on_change;  // Of any pair's events.

 private:
  Scheduler& host_;
  std::vector<std::shared_ptr<Description>> table_;
  uint64_t last_inode_number_ = 0;
  std::vector<uint64_t> free_inode_numbers_;
  uint64_t pages_taken_ = 0;
  uint64_t bytes_copied_ = 0;
};

}  // namespace cordon::fuzz
