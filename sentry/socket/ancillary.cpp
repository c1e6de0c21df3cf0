#include "sentry/socket/ancillary.h"

#include <sys/socket.h>

#include <algorithm>

#include "sentry/kernel/task.h"

namespace cordon::sentry {
namespace {

constexpr uint64_t kMaxControlSize = 20 * kKiB;  // net.core.optmem_max
constexpr size_t kMaxFiles = 253;
constexpr uint64_t kAlignment = 8;

Result<void> add_files(const Task& task, Bytes data, std::vector<FileRef>& files) {
  const size_t count = data.size() / sizeof(Fd);
  if (files.size() + count > kMaxFiles) return Errno{EINVAL};
  for (size_t index = 0; index < count; ++index) {
    const Fd fd = load<Fd>(data, index * sizeof(Fd)).value_or(Fd{});
    files.push_back(TRY(task.fds().get_even_if_path(fd)));
  }
  return {};
}

Result<Sender> check_claim(const Task& task, Bytes data) {
  const PeerCredentials claim = load<PeerCredentials>(data).value_or(PeerCredentials{});
  if (data.size() != sizeof(claim)) return Errno{EINVAL};
  const Uid uid = TRY(task.users().uids.accept(claim.uid));
  const Gid gid = TRY(task.users().gids.accept(claim.gid));
  const Credentials& own = task.credentials();
  const bool allowed =
      (claim.pid == task.process().pid() || own.has_in(*task.pids().owner, CAP_SYS_ADMIN)) &&
      (own.uid.includes(uid) || own.has_own(CAP_SETUID)) &&
      (own.gid.includes(gid) || own.has_own(CAP_SETGID));
  if (!allowed) return Errno{EPERM};
  const auto named = task.pids().find_task(claim.pid);
  if (!named) return Errno{ESRCH};
  return Sender{named->global_tid(), uid, gid};
}

// Lays control messages out in the guest's buffer. As on Linux, one that does not fit is cut short,
// and a fault does not fail the call, whose data has been taken already.
class ControlWriter {
 public:
  ControlWriter(Task& task, Iovec buffer)
      : task_(task), start_(buffer.base), size_(buffer.base.is_null() ? 0 : buffer.size) {}

  [[nodiscard]] Ancillary::Written written() const { return written_; }

  // Returns whether any of it was written.
  bool add(int32_t level, int32_t type, Bytes data) {
    const uint64_t size = std::min(sizeof(ControlHeader) + data.size(), room());
    const Address at = start_ + written_.size;
    const bool added =
        size >= sizeof(ControlHeader) &&
        task_.copy_out(at, bytes_of(ControlHeader{size, level, type})).ok() &&
        task_.copy_out(at + sizeof(ControlHeader), data.first(size - sizeof(ControlHeader))).ok();
    if (added) written_.size += std::min(align_up(size, kAlignment), room());
    if (!added || size < sizeof(ControlHeader) + data.size()) written_.truncated = true;
    return added;
  }

  void add_files(std::span<const FileRef> files, CloseOnExec close_on_exec) {
    std::vector<FdTable::Slot> slots;
    std::vector<Fd> fds;
    while (fds.size() < files.size() &&
           sizeof(ControlHeader) + (fds.size() + 1) * sizeof(Fd) <= room()) {
      auto slot = task_.fds().reserve(task_);
      if (!slot.ok()) break;
      fds.push_back(slot->fd());
      slots.push_back(slot.take());
    }
    if (fds.size() < files.size()) written_.truncated = true;
    if (fds.empty() || !add(SOL_SOCKET, SCM_RIGHTS, std::as_bytes(std::span(fds)))) return;
    for (size_t index = 0; index < slots.size(); ++index) {
      std::move(slots[index]).install(files[index], close_on_exec);
    }
  }

 private:
  [[nodiscard]] uint64_t room() const { return size_ - written_.size; }

  Task& task_;
  Address start_;
  uint64_t size_;
  Ancillary::Written written_;
};

}  // namespace

Sender Sender::nobody() { return {{}, kOverflowId, kOverflowId}; }

PeerCredentials Sender::as_seen_by(const Task& viewer) const {
  if (uid == kNoId) return {};
  return {pid.in(viewer.pids()), viewer.users().uids.shown(uid), viewer.users().gids.shown(gid)};
}

Result<Ancillary> Ancillary::read(const Task& task, Iovec buffer) {
  if (buffer.size == 0) return Ancillary{};
  if (buffer.size > kMaxControlSize) return Errno{ENOBUFS};
  ByteString copy(buffer.size);
  TRY(task.copy_in(buffer.base, copy));

  Ancillary ancillary;
  size_t offset = 0;
  while (const auto header = load<ControlHeader>(copy, offset)) {
    if (header->size < sizeof(*header) || header->size > copy.size() - offset) return Errno{EINVAL};
    const Bytes data = Bytes(copy).subspan(offset, header->size).subspan(sizeof(*header));
    if (header->level == SOL_SOCKET && header->type == SCM_RIGHTS) {
      TRY(add_files(task, data, ancillary.files));
    } else if (header->level == SOL_SOCKET && header->type == SCM_CREDENTIALS) {
      ancillary.credentials = TRY(check_claim(task, data));
    } else if (header->level == SOL_SOCKET) {
      return Errno{EINVAL};
    } else {
      ancillary.others.push_back({header->level, header->type, {data.begin(), data.end()}});
    }
    offset += align_up(header->size, kAlignment);
  }
  return ancillary;
}

Ancillary::Written Ancillary::write(Task& task, Iovec buffer, CloseOnExec close_on_exec) const {
  ControlWriter writer(task, buffer);
  for (const ControlMessage& other : others) writer.add(other.level, other.type, other.data);
  if (credentials) writer.add(SOL_SOCKET, SCM_CREDENTIALS, bytes_of(credentials->as_seen_by(task)));
  writer.add_files(files, close_on_exec);
  return writer.written();
}

}  // namespace cordon::sentry
