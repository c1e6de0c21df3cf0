#include "platform/base/host_io.h"

#include <fcntl.h>
#include <malloc.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include <array>

namespace cordon::host {
namespace {

template <class Call>
Result<size_t> retried(Call call) {
  const auto result = TEMP_FAILURE_RETRY(call());
  if (result < 0) return Errno::last();
  return static_cast<size_t>(result);
}

struct alignas(cmsghdr) ControlBuffer {
  std::array<char, CMSG_SPACE(kMaxPacketDescriptors * sizeof(int))> bytes;
};

void adopt_descriptors(msghdr& header, std::vector<UniqueFd>& fds) {
  for (cmsghdr* item = CMSG_FIRSTHDR(&header); item != nullptr; item = CMSG_NXTHDR(&header, item)) {
    if (item->cmsg_level != SOL_SOCKET || item->cmsg_type != SCM_RIGHTS) continue;
    const Bytes numbers = std::as_bytes(std::span(CMSG_DATA(item), item->cmsg_len - CMSG_LEN(0)));
    for (size_t at = 0; const auto fd = load<int>(numbers, at); at += sizeof(int)) {
      fds.emplace_back(*fd);
    }
  }
}

}  // namespace

Result<size_t> read(int fd, MutableBytes into) {
  return retried([&] { return ::read(fd, into.data(), into.size()); });
}

Result<size_t> write(int fd, Bytes from) {
  return retried([&] { return ::write(fd, from.data(), from.size()); });
}

Result<size_t> read_at(int fd, MutableBytes into, uint64_t offset) {
  return retried([&] { return pread(fd, into.data(), into.size(), static_cast<off_t>(offset)); });
}

Result<size_t> write_at(int fd, Bytes from, uint64_t offset) {
  return retried([&] { return pwrite(fd, from.data(), from.size(), static_cast<off_t>(offset)); });
}

Result<size_t> append(int fd, Bytes from) {
  const iovec part{const_cast<std::byte*>(from.data()), from.size()};
  return retried([&] { return pwritev2(fd, &part, 1, -1, RWF_APPEND); });
}

Result<uint64_t> seek(int fd, int64_t offset, int whence) {
  return retried([&] { return lseek(fd, offset, whence); });
}

Result<struct stat> status(int fd) {
  struct stat result {};
  // glibc's fstat is newfstatat, which would also take a path.
  TRY(retried([&] { return syscall(SYS_fstat, fd, &result); }));
  return result;
}

Result<void> truncate(int fd, uint64_t size) {
  TRY(retried([&] { return ftruncate(fd, static_cast<off_t>(size)); }));
  return {};
}

Result<void> allocate(int fd, int mode, uint64_t offset, uint64_t size) {
  TRY(retried(
      [&] { return fallocate(fd, mode, static_cast<off_t>(offset), static_cast<off_t>(size)); }));
  return {};
}

Result<void> sync(int fd) {
  TRY(retried([&] { return fsync(fd); }));
  return {};
}

Result<size_t> bytes_waiting(int fd) {
  int count = 0;
  TRY(retried([&] { return ioctl(fd, FIONREAD, &count); }));
  return static_cast<size_t>(count);
}

Result<uint32_t> poll(int fd, uint32_t events, int milliseconds) {
  pollfd request{.fd = fd, .events = static_cast<int16_t>(events)};
  TRY(retried([&] { return ::poll(&request, 1, milliseconds); }));
  return static_cast<uint16_t>(request.revents);
}

Result<void> stop_blocking(int fd) {
  TRY(retried([&] { return fcntl(fd, F_SETFL, O_NONBLOCK); }));
  return {};
}

void close(int fd) { ::close(fd); }

Result<void> send_packet(int socket, Bytes head, Bytes body, std::span<const int> fds) {
  CHECK(fds.size() <= kMaxPacketDescriptors);
  std::array parts{iovec{const_cast<std::byte*>(head.data()), head.size()},
                   iovec{const_cast<std::byte*>(body.data()), body.size()}};
  ControlBuffer control{};
  msghdr header{.msg_iov = parts.data(), .msg_iovlen = parts.size()};
  if (!fds.empty()) {
    header.msg_control = &control;
    header.msg_controllen = CMSG_SPACE(fds.size_bytes());
    cmsghdr* rights = CMSG_FIRSTHDR(&header);
    rights->cmsg_len = CMSG_LEN(fds.size_bytes());
    rights->cmsg_level = SOL_SOCKET;
    rights->cmsg_type = SCM_RIGHTS;
    std::memcpy(CMSG_DATA(rights), fds.data(), fds.size_bytes());
  }
  TRY(retried([&] { return sendmsg(socket, &header, MSG_NOSIGNAL); }));
  return {};
}

Result<Packet> receive_packet(int socket, MutableBytes head, MutableBytes body, size_t max_fds) {
  CHECK(max_fds <= kMaxPacketDescriptors);
  std::array parts{iovec{head.data(), head.size()}, iovec{body.data(), body.size()}};
  ControlBuffer control{};
  msghdr header{.msg_iov = parts.data(), .msg_iovlen = parts.size()};
  if (max_fds != 0) {
    header.msg_control = &control;
    header.msg_controllen = CMSG_LEN(max_fds * sizeof(int));  // Padding would be room for one more.
  }
  Packet packet{TRY(retried([&] { return recvmsg(socket, &header, MSG_CMSG_CLOEXEC); }))};
  packet.is_cut = (header.msg_flags & MSG_TRUNC) != 0;
  packet.lost_fds = (header.msg_flags & MSG_CTRUNC) != 0;
  adopt_descriptors(header, packet.fds);
  return packet;
}

Result<std::pair<UniqueFd, UniqueFd>> create_packet_pair(int flags) {
  std::array<int, 2> fds{};
  TRY(retried(
      [&] { return socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | flags, 0, fds.data()); }));
  return std::pair(UniqueFd(fds[0]), UniqueFd(fds[1]));
}

Result<UniqueFd> create_memory_file(uint64_t size) {
  UniqueFd file(memfd_create("cordon", MFD_CLOEXEC));
  if (!file.valid()) return Errno::last();
  if (size != 0) TRY(truncate(file.get(), size));
  return file;
}

void release_free_heap() { malloc_trim(0); }

}  // namespace cordon::host
