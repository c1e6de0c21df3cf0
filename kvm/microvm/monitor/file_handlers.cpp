// The bytes and the size of a file.
#include <fcntl.h>
#include <unistd.h>

#include "kvm/microvm/monitor/handlers.h"
#include "platform/base/host_io.h"

namespace cordon::microvm::handlers {
namespace {

int host_origin(Origin origin) {
  switch (origin) {
    case Origin::kStart: break;
    case Origin::kPosition: return SEEK_CUR;
    case Origin::kEnd: return SEEK_END;
    case Origin::kNextData: return SEEK_DATA;
    case Origin::kNextHole: return SEEK_HOLE;
  }
  return SEEK_SET;
}

int host_mode(Allocation allocation) {
  switch (allocation) {
    case Allocation::kEndFile:
    case Allocation::kReserve: break;
    case Allocation::kReserveKeepingSize: return FALLOC_FL_KEEP_SIZE;
    case Allocation::kZero: return FALLOC_FL_ZERO_RANGE;
    case Allocation::kZeroKeepingSize: return FALLOC_FL_ZERO_RANGE | FALLOC_FL_KEEP_SIZE;
    case Allocation::kUnshare: return FALLOC_FL_UNSHARE_RANGE;
    case Allocation::kUnshareKeepingSize: return FALLOC_FL_UNSHARE_RANGE | FALLOC_FL_KEEP_SIZE;
    case Allocation::kPunchHole: return FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE;
    case Allocation::kCollapse: return FALLOC_FL_COLLAPSE_RANGE;
    case Allocation::kInsert: return FALLOC_FL_INSERT_RANGE;
  }
  return 0;
}

Status::Type type_of(mode_t mode) {
  if (S_ISREG(mode)) return Status::Type::kRegular;
  if (S_ISFIFO(mode)) return Status::Type::kPipe;
  return S_ISSOCK(mode) ? Status::Type::kSocket : Status::Type::kOther;
}

Status encode(const struct stat& status) {
  const auto moment = [](timespec time) { return Status::Moment{time.tv_sec, time.tv_nsec}; };
  return {.type = type_of(status.st_mode),
          .permissions = status.st_mode & ALLPERMS,
          .number = status.st_ino,
          .links = status.st_nlink,
          .size = static_cast<uint64_t>(status.st_size),
          .blocks = static_cast<uint64_t>(status.st_blocks),
          .accessed = moment(status.st_atim),
          .modified = moment(status.st_mtim),
          .changed = moment(status.st_ctim)};
}

}  // namespace

Result<size_t> read(Thread& caller, const SharedFd& file, Address buffer, Size size,
                    int64_t offset) {
  if (offset < kAtPosition) return Errno{EINVAL};
  TRY(caller.memory.check(buffer, size.value));
  const Scratch scratch = TRY(caller.scratch(size.value));
  const size_t filled = TRY(offset == kAtPosition ? host::read(file->get(), scratch.bytes())
                                                  : host::read_at(file->get(), scratch.bytes(),
                                                                  static_cast<uint64_t>(offset)));
  TRY(caller.memory.copy_out(buffer, scratch.bytes().first(filled)));
  return filled;
}

Result<size_t> write(Thread& caller, const SharedFd& file, Address buffer, Size size,
                     int64_t offset) {
  if (offset < kAtEnd) return Errno{EINVAL};
  const Scratch scratch = TRY(caller.scratch(size.value));
  TRY(caller.memory.copy_in(buffer, scratch.bytes()));
  if (offset == kAtPosition) return host::write(file->get(), scratch.bytes());
  if (offset == kAtEnd) return host::append(file->get(), scratch.bytes());
  return host::write_at(file->get(), scratch.bytes(), static_cast<uint64_t>(offset));
}

Result<uint64_t> seek(Thread& /*caller*/, const SharedFd& file, int64_t offset, Origin origin) {
  return host::seek(file->get(), offset, host_origin(origin));
}

Result<void> status(Thread& caller, const SharedFd& file, Address status) {
  Status result = encode(TRY(host::status(file->get())));
  if (result.type == Status::Type::kPipe || result.type == Status::Type::kSocket) {
    result.bytes_waiting = host::bytes_waiting(file->get()).value_or(0);
  }
  return caller.memory.write(status, result);
}

Result<void> allocate(Thread& /*caller*/, const SharedFd& file, Allocation allocation,
                      FileSize offset, FileSize size) {
  if (allocation != Allocation::kEndFile) {
    return host::allocate(file->get(), host_mode(allocation), offset.value, size.value);
  }
  if (offset.value != 0) return Errno{EINVAL};
  return host::truncate(file->get(), size.value);
}

Result<void> sync(Thread& /*caller*/, const SharedFd& file) { return host::sync(file->get()); }

Result<Handle> create_memory_file(Thread& caller, FileSize size) {
  return caller.machine.handles.add_file(TRY(host::create_memory_file(size.value)));
}

}  // namespace cordon::microvm::handlers
