#include "platform/base/host_io.h"

#include <fcntl.h>
#include <malloc.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

namespace cordon::host {
namespace {

template <class Call>
Result<size_t> retried(Call call) {
  const auto result = TEMP_FAILURE_RETRY(call());
  if (result < 0) return Errno::last();
  return static_cast<size_t>(result);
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

Result<uint32_t> poll_now(int fd, uint32_t events) {
  pollfd request{.fd = fd, .events = static_cast<int16_t>(events)};
  TRY(retried([&] { return poll(&request, 1, 0); }));
  return static_cast<uint16_t>(request.revents);
}

Result<UniqueFd> create_memory_file(uint64_t size) {
  UniqueFd file(memfd_create("cordon", MFD_CLOEXEC));
  if (!file.valid()) return Errno::last();
  if (size != 0) TRY(truncate(file.get(), size));
  return file;
}

void release_free_heap() { malloc_trim(0); }

}  // namespace cordon::host
