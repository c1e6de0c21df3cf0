#include "sentry/fs/devpts/devpts.h"

#include <linux/magic.h>

#include <algorithm>

#include "sentry/fs/synthetic/tree.h"
#include "sentry/kernel/task.h"
#include "sentry/tty/terminal_file.h"
#include "sentry/vfs/dentry.h"

namespace cordon::sentry {
namespace {

using synthetic::Query;

// The node of one slave. Its name goes when the master closes, and its number is free again once
// the terminal itself has gone.
class Slave final : public synthetic::Subject {
 public:
  Slave(const std::shared_ptr<Terminal>& terminal, Uid owner, Timespec now)
      : terminal_(terminal),
        device_(terminal->device_number()),
        uid_(owner),
        accessed_(now),
        modified_(now) {}

  [[nodiscard]] std::shared_ptr<Terminal> terminal() const { return terminal_.lock(); }

  [[nodiscard]] bool exists() const override {
    const auto pty = terminal();
    return pty != nullptr && !pty->is_hung_up();
  }

  void describe(FileType /*type*/, Attributes& attributes) const override {
    attributes.represented_device = device_;
    attributes.permissions = permissions_;
    attributes.links = exists() ? 1 : 0;
    attributes.uid = uid_;
    attributes.gid = gid_;
    attributes.accessed = accessed_;
    attributes.modified = modified_;
  }

  Result<void> change(const AttributeChange& change) override {
    permissions_ = change.permissions.value_or(permissions_);
    uid_ = change.uid.value_or(uid_);
    gid_ = change.gid.value_or(gid_);
    accessed_ = change.accessed.value_or(accessed_);
    modified_ = change.modified.value_or(modified_);
    return {};
  }

 private:
  static constexpr Gid kTtyGroup = 5;

  std::weak_ptr<Terminal> terminal_;
  uint64_t device_;
  uint32_t permissions_ = 0620;
  Uid uid_;
  Gid gid_ = kTtyGroup;
  Timespec accessed_;
  Timespec modified_;
};

struct Ptys final : synthetic::Subject {
  std::vector<std::shared_ptr<Slave>> slaves;  // By number.
};

class Master final : public MasterFile {
 public:
  using MasterFile::MasterFile;

  // The slave is beside the ptmx that made it.
  Result<Path> peer(Task& task) override {
    const DentryRef directory = path().dentry->parent();
    auto slave = TRY(directory->child(task, std::to_string(terminal().index())));
    return Path{path().mount, std::move(slave)};
  }
};

Result<FileRef> open_master(const Query& query, const Path& path, uint32_t flags) {
  auto& slaves = query.about<Ptys>().slaves;
  const auto is_free = [](const auto& slave) { return slave->terminal() == nullptr; };
  const auto index =
      static_cast<uint32_t>(std::find_if(slaves.begin(), slaves.end(), is_free) - slaves.begin());
  if (index == kMaxPtys) return Errno{ENOSPC};

  Kernel& kernel = query.task.kernel();
  auto terminal = TRY(Terminal::create(kernel, index));
  if (index == slaves.size()) slaves.emplace_back();
  slaves[index] = std::make_shared<Slave>(terminal, query.task.credentials().uid.filesystem,
                                          Timespec::from(kernel.realtime()));
  return std::make_shared<Master>(path, flags, std::move(terminal));
}

Result<FileRef> open_numbered(const Query& query, const Path& path, uint32_t flags) {
  return open_slave(query.task, path, flags, query.about<Slave>().terminal());
}

std::vector<int32_t> pty_numbers(const Query& query) {
  std::vector<int32_t> numbers;
  int32_t number = 0;
  for (const auto& slave : query.about<Ptys>().slaves) {
    if (slave->exists()) numbers.push_back(number);
    ++number;
  }
  return numbers;
}

synthetic::SubjectRef find_pty(const Query& query, int32_t number) {
  const auto& slaves = query.about<Ptys>().slaves;
  const auto index = static_cast<size_t>(number);
  return index < slaves.size() ? slaves[index] : nullptr;
}

constexpr uint64_t kPtmxDevice = 5 << 8 | 2;
constexpr std::array kEntries{synthetic::device("ptmx", kPtmxDevice, 0666, open_master)};
constexpr synthetic::Series kSlaves{synthetic::device("", 0, 0, open_numbered), pty_numbers,
                                    find_pty};
constexpr synthetic::Directory kContents{kEntries, &kSlaves};
constexpr synthetic::Entry kRoot = synthetic::directory("", kContents, 0755);

}  // namespace

InodeRef create_devpts(Kernel& kernel) {
  return synthetic::create_tree(std::make_shared<FileSystem>(kernel, "devpts", DEVPTS_SUPER_MAGIC),
                                kRoot, std::make_shared<Ptys>());
}

}  // namespace cordon::sentry
