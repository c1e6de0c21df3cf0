#include "sentry/fs/host/file_system.h"

#include <linux/magic.h>

#include "sentry/fs/host/directory.h"
#include "sentry/fs/host/regular_file.h"
#include "sentry/kernel/task.h"

namespace cordon::sentry {
namespace {

// An inode of any type, with its first name and its entry in the table.
constexpr size_t kInodeFootprint = 768;
constexpr int kNumberPrefixShift = 48;

}  // namespace

std::optional<Result<gofer::Status>> Lookahead::find(const gofer::Status& directory,
                                                     std::string_view name) const {
  const std::vector<gofer::Status>& files = found_.files;
  for (size_t step = 0; step < names_.size() && step < files.size(); ++step) {
    if (files[step].identity != directory.identity || files[step].mount != directory.mount ||
        names_[step] != name) {
      continue;
    }
    if (step + 1 < files.size()) return files[step + 1];
    if (found_.error != 0) return Errno{found_.error};
  }
  return std::nullopt;
}

// Programs that see the magic of a network file system give up on locks and shared mappings.
HostFileSystem::HostFileSystem(std::shared_ptr<Gofer> gofer, gofer::Handle root, CachePolicy policy)
    : FileSystem(gofer->kernel(), "hostfs", HOSTFS_SUPER_MAGIC),
      gofer_(std::move(gofer)),
      root_(root),
      policy_(policy),
      writable_(gofer_->client().roots()[root].writable),
      growth_(kernel().disk()),
      commons_(kernel().subsystem<HostCommons>()),
      last_call_(new_stamp()) {
  // So the files on the export's own device keep their host numbers.
  number_prefixes_[{gofer_->client().roots()[root].status.identity.device, 0}] = 0;
}

Result<FileSystemUsage> HostFileSystem::usage(Task& task) {
  const auto turn = take_turn(task);
  const auto usage = TRY(call(task, gofer::GetUsage{{root_}}));
  const uint64_t room = writable_ ? growth_.room() : UINT64_MAX;
  // Otherwise df would show the host's free space as used.
  const uint64_t size = writable_ ? std::max(room, task.kernel().disk().limit()) : UINT64_MAX;
  return FileSystemUsage{.total_bytes = std::min(usage.total_bytes, size),
                         .free_bytes = std::min(usage.free_bytes, room),
                         .total_files = usage.total_files,
                         .free_files = usage.free_files};
}

Result<void> HostFileSystem::sync(Task& task) {
  if (!writable_) return {};
  const auto turn = take_turn(task);
  TRY(call(task, gofer::Sync{.file = {root_}, .file_system = true}));
  return {};
}

bool HostFileSystem::is_current(const Task& task, Stamp stamp) const {
  return policy_ == CachePolicy::kExclusive ? stamp != kOutOfDate : is_from_this_call(task, stamp);
}

bool HostFileSystem::is_from_this_call(const Task& task, Stamp stamp) {
  return stamp > task.call_id();
}

std::optional<Result<gofer::Status>> HostFileSystem::foreseen(const Task& task,
                                                              const gofer::Status& directory,
                                                              std::string_view name) const {
  // Any later call may have changed what it saw.
  if (lookahead_.stamp() != last_call_ || !is_from_this_call(task, last_call_)) return std::nullopt;
  return lookahead_.find(directory, name);
}

Stamp HostFileSystem::new_stamp() const { return kernel().unique_id(); }

// An export may span host devices, whose numbers overlap; the guest sees one device.
Result<uint64_t> HostFileSystem::number_of(gofer::Identity identity) {
  const gofer::Identity range{identity.device, identity.number >> kNumberPrefixShift};
  auto prefix = number_prefixes_.find(range);
  if (prefix == number_prefixes_.end()) {
    if (number_prefixes_.size() > UINT16_MAX) return Errno{EOVERFLOW};
    prefix = number_prefixes_.emplace(range, static_cast<uint16_t>(number_prefixes_.size())).first;
  }
  return uint64_t{prefix->second} << kNumberPrefixShift |
         identity.number % (uint64_t{1} << kNumberPrefixShift);
}

HostFileSystem::Key HostFileSystem::key_of(const gofer::Status& status) {
  return {status.identity, status.type(), status.type() == S_IFDIR ? status.mount : 0};
}

std::shared_ptr<HostInode> HostFileSystem::find_inode(const gofer::Status& status) const {
  const auto found = inodes_.find(key_of(status));
  return found == inodes_.end() ? nullptr : found->second->self();
}

Result<Charge> HostFileSystem::reserve_inode(size_t link_target_size) const {
  return Charge::of(kernel().heap(), kInodeFootprint + link_target_size);
}

std::shared_ptr<HostInode> HostFileSystem::make_inode(gofer::Status status, Charge charge) {
  const uint32_t type = status.type();
  HostInode::Origin origin{shared_from_this(), std::move(status), std::move(charge)};
  if (type == S_IFDIR) return std::make_shared<HostDirectory>(std::move(origin));
  if (type == S_IFREG) return std::make_shared<HostRegularFile>(std::move(origin));
  return std::make_shared<HostInode>(std::move(origin));
}

void HostFileSystem::enrol(HostInode& inode) { inodes_[key_of(inode.status())] = &inode; }

void HostFileSystem::withdraw(const HostInode& inode) {
  const auto found = inodes_.find(key_of(inode.status()));
  if (found != inodes_.end() && found->second == &inode) inodes_.erase(found);
}

}  // namespace cordon::sentry
