#include "sentry/vfs/file.h"

#include <fcntl.h>

#include "sentry/kernel/kernel.h"
#include "sentry/vfs/file_locks.h"
#include "sentry/vfs/inode.h"
#include "sentry/vfs/leases.h"
#include "sentry/vfs/notify.h"
#include "sentry/vfs/signal_owner.h"

namespace cordon::sentry {
namespace {

// These say how to open a file, and nothing about the open file.
constexpr uint32_t kOpeningFlags = O_CREAT | O_EXCL | O_NOCTTY | O_TRUNC | O_CLOEXEC;

bool has_mode(uint32_t flags, uint32_t one_way) {
  const uint32_t mode = flags & (O_ACCMODE | O_PATH);
  return mode == one_way || mode == O_RDWR;
}

}  // namespace

Result<ContentClaim> ContentClaim::of(Inode& inode, Use use) {
  const auto step = static_cast<int64_t>(use);
  if (inode.vfs.writers * step < 0) return Errno{ETXTBSY};
  inode.vfs.writers += step;
  ContentClaim claim;
  claim.inode_ = inode.shared_from_this();
  claim.use_ = use;
  return claim;
}

ContentClaim& ContentClaim::operator=(ContentClaim&& other) noexcept {
  std::swap(inode_, other.inode_);
  std::swap(use_, other.use_);
  return *this;
}

ContentClaim::~ContentClaim() {
  if (inode_ != nullptr) inode_->vfs.writers -= static_cast<int64_t>(use_);
}

File::File(Path path, uint32_t flags) : path_(std::move(path)), flags_(flags & ~kOpeningFlags) {}

File::~File() {
  destruction_.notify();
  FileLocks::release(inode(), this);
  Leases::release(*this);
  directory_mark.reset();
  if (!is_announced_) return;
  --inode().vfs.open_files;
  notify_closed(*path_.dentry, writable());
}

void File::announce() {
  is_announced_ = true;
  ++inode().vfs.open_files;
  notify(*path_.dentry, IN_OPEN);
}

bool File::readable() const { return has_mode(flags_, O_RDONLY); }
bool File::writable() const { return has_mode(flags_, O_WRONLY); }
bool File::nonblocking() const { return (flags_ & O_NONBLOCK) != 0; }

Result<size_t> File::read(Task&, Sink&) { return Errno{EINVAL}; }
Result<size_t> File::write(Task&, Source&) { return Errno{EINVAL}; }
Result<size_t> File::read_at(Task&, Sink&, uint64_t) { return Errno{ESPIPE}; }
Result<size_t> File::write_at(Task&, Source&, uint64_t) { return Errno{ESPIPE}; }
Result<uint64_t> File::seek(Task&, int64_t, int) { return Errno{ESPIPE}; }
Result<size_t> File::append(Task&, Source&, bool) { return Errno{EOPNOTSUPP}; }
Result<void> File::list(Task&, EntryTaker) { return Errno{ENOTDIR}; }
Result<uint64_t> File::ioctl(Task&, uint32_t, Address) { return Errno{ENOTTY}; }
Result<std::shared_ptr<Backing>> File::backing(Task&, const MapAccess&) { return Errno{ENODEV}; }
Result<void> File::sync(Task&) { return Errno{EINVAL}; }

Result<uint64_t> File::control(Task& /*task*/, int command, uint64_t /*argument*/) {
  return Errno{command == F_GETPIPE_SZ || command == F_SETPIPE_SZ ? EBADF : EINVAL};
}

Result<SignalOwner*> File::signal_owner() {
  if (signal_owner_ == nullptr) {
    Charge charge = TRY(Charge::of(inode().file_system().kernel().heap(), sizeof(SignalOwner)));
    signal_owner_ = std::make_unique<SignalOwner>(*this, std::move(charge));
  }
  return signal_owner_.get();
}

}  // namespace cordon::sentry
