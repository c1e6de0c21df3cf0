#include "sentry/fs/devpts/devpts.h"

#include <linux/magic.h>

#include <algorithm>

#include "sentry/fs/synthetic/tree.h"
#include "sentry/kernel/task.h"
#include "sentry/tty/terminal_file.h"
#include "sentry/vfs/attribute_change.h"
#include "sentry/vfs/dentry.h"

namespace cordon::sentry {
namespace {

using synthetic::Query;

// The node of one slave. Its name goes when the master closes, and its number is free again once
// the terminal itself has gone.
class Slave final : public synthetic::Subject {
 public:
  Slave(const Kernel& kernel, const std::shared_ptr<Terminal>& terminal, Uid owner)
      : kernel_(kernel),
        terminal_(terminal),
        own_{.permissions = 0620,
             .uid = owner,
             .gid = kTtyGroup,
             .represented_device = terminal->device_number()} {
    own_.accessed = own_.modified = own_.changed = Timespec::from(kernel.realtime());
  }

  [[nodiscard]] std::shared_ptr<Terminal> terminal() const { return terminal_.lock(); }

  [[nodiscard]] bool exists() const override {
    const auto pty = terminal();
    return pty != nullptr && !pty->is_hung_up();
  }

  void describe(FileType /*type*/, Attributes& attributes) const override {
    const Attributes place = std::exchange(attributes, own_);
    attributes.device = place.device;
    attributes.number = place.number;
    attributes.links = exists() ? 1 : 0;
  }

  Result<void> change(const AttributeChange& change) override {
    apply_change(change, Timespec::from(kernel_.realtime()), own_);
    return {};
  }

 private:
  static constexpr Gid kTtyGroup = 5;

  const Kernel& kernel_;
  std::weak_ptr<Terminal> terminal_;
  Attributes own_;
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
  slaves[index] =
      std::make_shared<Slave>(kernel, terminal, query.task.credentials().uid.filesystem);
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
