// The bytes, the size and the status of a file.
#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>

#include "kvm/microvm/shim/linux_calls.h"
#include "platform/base/arithmetic.h"

namespace cordon::microvm::shim {
namespace {

// In as many calls as it takes, up to the first that comes short.
Answer transfer(Call call, int fd, std::byte* buffer, size_t size, int64_t offset) {
  size_t done = 0;
  for (;;) {
    const size_t wanted = std::min(size - done, size_t{kMaxTransfer});
    const Answer moved = call_monitor(call, fd, buffer + done, wanted, offset);
    if (moved < 0) return done == 0 ? moved : static_cast<Answer>(done);
    done += static_cast<size_t>(moved);
    if (done == size || static_cast<size_t>(moved) < wanted) return static_cast<Answer>(done);
    if (offset >= 0) offset += moved;
  }
}

mode_t format_of(Status::Type type) {
  switch (type) {
    case Status::Type::kRegular: return S_IFREG;
    case Status::Type::kPipe: return S_IFIFO;
    case Status::Type::kSocket: return S_IFSOCK;
    case Status::Type::kOther: break;
  }
  return 0;
}

timespec decode(Status::Moment moment) { return {moment.seconds, moment.nanoseconds}; }

}  // namespace

Answer read(int fd, std::byte* buffer, size_t size) {
  return transfer(Call::kRead, fd, buffer, size, kAtPosition);
}

Answer write(int fd, std::byte* buffer, size_t size) {
  if (is_of_event_loop(fd)) return write_to_event_loop(fd, size);
  return transfer(Call::kWrite, fd, buffer, size, kAtPosition);
}

Answer pread(int fd, std::byte* buffer, size_t size, int64_t offset) {
  return offset < 0 ? -EINVAL : transfer(Call::kRead, fd, buffer, size, offset);
}

Answer pwrite(int fd, std::byte* buffer, size_t size, int64_t offset) {
  return offset < 0 ? -EINVAL : transfer(Call::kWrite, fd, buffer, size, offset);
}

Answer pwritev2(int fd, const iovec* parts, size_t count, int64_t offset, uint64_t /*high*/,
                int flags) {
  if (count != 1 || offset != -1 || flags != RWF_APPEND) return -EINVAL;
  return transfer(Call::kWrite, fd, static_cast<std::byte*>(parts->iov_base), parts->iov_len,
                  kAtEnd);
}

Answer lseek(int fd, int64_t offset, int whence) {
  const auto from = [&](Origin origin) { return call_monitor(Call::kSeek, fd, offset, origin); };
  switch (whence) {
    case SEEK_SET: return from(Origin::kStart);
    case SEEK_CUR: return from(Origin::kPosition);
    case SEEK_END: return from(Origin::kEnd);
    case SEEK_DATA: return from(Origin::kNextData);
    case SEEK_HOLE: return from(Origin::kNextHole);
    default: return -EINVAL;
  }
}

// The monitor does not tell a file's device or its owner.
Answer fstat(int fd, struct stat* result) {
  Status status{};
  if (const Answer answer = call_monitor(Call::kStatus, fd, &status); answer < 0) return answer;
  *result = {.st_ino = status.number,
             .st_nlink = status.links,
             .st_mode = format_of(status.type) | status.permissions,
             .st_size = static_cast<off_t>(status.size),
             .st_blksize = kPageSize,
             .st_blocks = static_cast<blkcnt_t>(status.blocks),
             .st_atim = decode(status.accessed),
             .st_mtim = decode(status.modified),
             .st_ctim = decode(status.changed)};
  return 0;
}

Answer ftruncate(int fd, int64_t size) {
  return call_monitor(Call::kAllocate, fd, Allocation::kEndFile, 0, size);
}

Answer fallocate(int fd, int mode, int64_t offset, int64_t size) {
  const auto as = [&](Allocation allocation) {
    return call_monitor(Call::kAllocate, fd, allocation, offset, size);
  };
  switch (mode) {
    case 0: return as(Allocation::kReserve);
    case FALLOC_FL_KEEP_SIZE: return as(Allocation::kReserveKeepingSize);
    case FALLOC_FL_ZERO_RANGE: return as(Allocation::kZero);
    case FALLOC_FL_ZERO_RANGE | FALLOC_FL_KEEP_SIZE: return as(Allocation::kZeroKeepingSize);
    case FALLOC_FL_UNSHARE_RANGE: return as(Allocation::kUnshare);
    case FALLOC_FL_UNSHARE_RANGE | FALLOC_FL_KEEP_SIZE: return as(Allocation::kUnshareKeepingSize);
    case FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE: return as(Allocation::kPunchHole);
    case FALLOC_FL_COLLAPSE_RANGE: return as(Allocation::kCollapse);
    case FALLOC_FL_INSERT_RANGE: return as(Allocation::kInsert);
    default: return -EOPNOTSUPP;
  }
}

Answer fsync(int fd) { return call_monitor(Call::kSync, fd); }

Answer ioctl(int fd, uint32_t request, int* value) {
  // Asio asks this only for a file that it watches, which has made it non-blocking already.
  if (request == FIONBIO) return *value != 0 ? 0 : -EINVAL;
  if (request != FIONREAD) return -ENOTTY;
  Status status{};
  if (const Answer answer = call_monitor(Call::kStatus, fd, &status); answer < 0) return answer;
  *value = static_cast<int>(status.bytes_waiting);
  return 0;
}

Answer close(int fd) {
  return is_of_event_loop(fd) ? close_in_event_loop(fd) : call_monitor(Call::kClose, fd);
}

Answer memfd_create(const char* /*name*/, uint32_t flags) {
  return flags == MFD_CLOEXEC ? call_monitor(Call::kCreateMemoryFile, 0) : -EINVAL;
}

Answer getrandom(std::byte* buffer, size_t size) {
  size = std::min(size, size_t{kMaxTransfer});
  const Answer answer = call_monitor(Call::kRandom, buffer, size);
  return answer < 0 ? answer : static_cast<Answer>(size);
}

}  // namespace cordon::microvm::shim
