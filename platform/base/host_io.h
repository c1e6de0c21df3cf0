// The sentry's only way to host descriptors. Each function is one host call, retried on EINTR.
// The sentry's filter must allow whatever it uses. The fuzzer's sentry is linked with a second
// implementation, whose descriptors are objects in its heap (tools/fuzz/machine/descriptors.h).
#pragma once

#include <sys/stat.h>

#include <vector>

#include "platform/base/bytes.h"
#include "platform/base/result.h"
#include "platform/base/unique_fd.h"

namespace cordon::host {

// At the descriptor's own offset, which they advance.
Result<size_t> read(int fd, MutableBytes into);
Result<size_t> write(int fd, Bytes from);

Result<size_t> read_at(int fd, MutableBytes into, uint64_t offset);
Result<size_t> write_at(int fd, Bytes from, uint64_t offset);
// At the end of the file, whatever others write to it. Leaves the descriptor's offset after the
// bytes.
Result<size_t> append(int fd, Bytes from);
Result<uint64_t> seek(int fd, int64_t offset, int whence);
Result<struct stat> status(int fd);
Result<void> truncate(int fd, uint64_t size);
Result<void> allocate(int fd, int mode, uint64_t offset, uint64_t size);
Result<void> sync(int fd);
// How many bytes a pipe or socket has for reading.
Result<size_t> bytes_waiting(int fd);
// Which of the poll `events` hold, once one does or the time is up. -1 is no limit.
Result<uint32_t> poll(int fd, uint32_t events, int milliseconds);
inline Result<uint32_t> poll_now(int fd, uint32_t events) { return poll(fd, events, 0); }
Result<void> stop_blocking(int fd);
void close(int fd);

// For SOCK_SEQPACKET sockets. A packet is a head and a body, and may bring descriptors.
inline constexpr size_t kMaxPacketDescriptors = 16;
struct Packet {
  size_t size = 0;  // Of head and body together. 0 once the peer has gone.
  bool is_cut = false;
  std::vector<UniqueFd> fds;
  bool lost_fds = false;
};
Result<void> send_packet(int socket, Bytes head, Bytes body, std::span<const int> fds);
// The host drops the descriptors past `max_fds`.
Result<Packet> receive_packet(int socket, MutableBytes head, MutableBytes body, size_t max_fds);
// `flags` is 0 or SOCK_NONBLOCK. The sentry cannot call this.
Result<std::pair<UniqueFd, UniqueFd>> create_packet_pair(int flags);

// A nameless file in host memory, of `size` zero bytes.
Result<UniqueFd> create_memory_file(uint64_t size);
// Gives back the free pages in the middle of the heap, which the allocator would keep.
void release_free_heap();

}  // namespace cordon::host
