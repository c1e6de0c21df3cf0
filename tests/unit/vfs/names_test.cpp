// The tree of names, over a file system that the tests can change behind the VFS's back.
#include <fcntl.h>

#include <algorithm>
#include <map>
#include <random>

#include <gtest/gtest.h>

#include "sentry/vfs/mount_namespace.h"
#include "sentry/vfs/operations.h"
#include "tests/unit/fs/file_system_test.h"

namespace cordon::sentry {
namespace {

void let_others_run(Task& task) {
  unlocked(task, [&host = task.kernel().host()] { host.yield(); });
}

struct FakeFileSystem : FileSystem {
  explicit FakeFileSystem(Kernel& kernel) : FileSystem(kernel, "fake", 0) {}

  bool stable = true;
  bool slow = false;     // Lets other tasks run in the middle of each operation.
  bool endless = false;  // Every name is a directory.
  int lookups = 0;
  int directories = 0;  // Made and not removed. A cycle would put some out of reach.
};

class FakeInode final : public Inode {
 public:
  FakeInode(const std::shared_ptr<FakeFileSystem>& owner, FileType type)
      : Inode(owner, type), owner_(owner) {}

  Result<Attributes> attributes(Task& task) override {
    dawdle(task);
    return Attributes{.permissions = 0777};
  }
  [[nodiscard]] bool lookups_are_stable() const override { return owner_->stable; }

  Result<InodeRef> lookup(Task& task, std::string_view name) override {
    ++owner_->lookups;
    if (owner_->endless) return std::make_shared<FakeInode>(owner_, FileType::kDirectory);
    const auto found = entries.find(name);
    InodeRef child = found != entries.end() ? found->second : nullptr;
    dawdle(task);
    if (child == nullptr) return Errno{ENOENT};
    return child;
  }

  Result<InodeRef> create(Task& task, std::string_view name, const NewNode& node) override {
    dawdle(task);
    auto child = std::make_shared<FakeInode>(owner_, node.type);
    ++owner_->directories;
    EXPECT_FALSE(removed_);
    EXPECT_TRUE(entries.emplace(name, child).second);
    dawdle(task);
    return child;
  }

  Result<void> remove(Task& task, std::string_view name, Inode& /*child*/) override {
    TRY(vacate(task, std::string(name)));
    dawdle(task);
    return {};
  }

  Result<void> rename(Task& task, std::string_view name, Inode& to, std::string_view new_name,
                      RenameMode mode) override {
    auto& target = static_cast<FakeInode&>(to);
    if (mode != RenameMode::kExchange) TRY(target.vacate(task, std::string(new_name)));
    EXPECT_FALSE(target.removed_);
    std::swap(entries.at(std::string(name)), target.entries[std::string(new_name)]);
    std::erase_if(entries, [](const auto& entry) { return entry.second == nullptr; });
    dawdle(task);
    return {};
  }

  std::map<std::string, std::shared_ptr<FakeInode>, std::less<>> entries;

 private:
  void dawdle(Task& task) const {
    if (owner_->slow) let_others_run(task);
  }

  Result<void> vacate(Task& task, const std::string& name) {
    if (!entries.contains(name)) return {};
    const auto victim = entries.at(name);
    if (!victim->entries.empty()) return Errno{ENOTEMPTY};
    dawdle(task);
    EXPECT_TRUE(victim->entries.empty());
    victim->removed_ = true;
    --owner_->directories;
    entries.erase(name);
    return {};
  }

  std::shared_ptr<FakeFileSystem> owner_;
  bool removed_ = false;
};

class Names : public FileSystemTest {
 protected:
  void SetUp() override {
    task.resources.namespaces.mounts = MountNamespace::create(kernel, top, {}).take();
    task.resources.fs = std::make_shared<FsContext>(FsContext{root(), root()});
  }

  void TearDown() override {
    task.resources.fs.reset();
    task.resources.namespaces.mounts.reset();
    FileSystemTest::TearDown();
  }

  [[nodiscard]] MountNamespace& mounts() const { return *task.namespaces().mounts; }
  [[nodiscard]] Path root() const { return mounts().root(); }
  DentryCache& cache() { return kernel.subsystem<DentryCache>(); }

  [[nodiscard]] Result<Path> find(std::string_view path) const {
    return resolve(task, kCurrentDirectory, path);
  }
  [[nodiscard]] std::string where(std::string_view path) const {
    const Result<Path> found = find(path);
    return found.ok() ? found->describe(root()) : found.error().text();
  }
  void make_directories(std::initializer_list<std::string_view> paths) const {
    for (const auto path : paths) {
      ASSERT_TRUE(make_directory(task, kCurrentDirectory, path, 0777).ok()) << path;
    }
  }
  Result<void> rename(std::string_view from, std::string_view to) const {
    return rename_file(task, kCurrentDirectory, from, kCurrentDirectory, to, RenameMode::kReplace);
  }
  void bind(std::string_view source, std::string_view target) const {
    ASSERT_TRUE(mounts().bind(find(target).take(), find(source).take(), {}).ok());
  }

  // That the names below `path` are exactly those of the file system. Gives how many there are.
  [[nodiscard]] int expect_agreement(const std::string& path, const FakeInode& directory) const {
    int count = 0;
    for (const std::string name : {"a", "b", "c"}) {
      const std::string child = std::string(path).append("/").append(name);
      if (!directory.entries.contains(name)) {
        EXPECT_TRUE(find(child).failed_with(ENOENT)) << child;
        continue;
      }
      EXPECT_EQ(where(child), child);
      EXPECT_EQ(&find(child)->inode(), directory.entries.at(name).get()) << child;
      count += 1 + expect_agreement(child, *directory.entries.at(name));
    }
    return count;
  }

  std::shared_ptr<FakeFileSystem> file_system = std::make_shared<FakeFileSystem>(kernel);
  std::shared_ptr<FakeInode> top = std::make_shared<FakeInode>(file_system, FileType::kDirectory);
};

TEST_F(Names, StableNamesAndMissesAreAskedForOnce) {
  top->entries["here"] = std::make_shared<FakeInode>(file_system, FileType::kRegular);
  for (int round = 0; round < 3; ++round) {
    EXPECT_EQ(where("/here"), "/here");
    EXPECT_TRUE(find("/gone").failed_with(ENOENT));
  }
  EXPECT_EQ(file_system->lookups, 2);
  make_directories({"/gone"});
  EXPECT_EQ(where("/gone"), "/gone");
}

TEST_F(Names, TheCacheKeepsWhatIsUsedAndStaysWithinItsBound) {
  const uint64_t used = kernel.heap().used();
  const auto floods = static_cast<int>(2 * cache().capacity());
  for (int index = 0; index < floods; ++index) {
    ASSERT_TRUE(find("/favourite").failed_with(ENOENT));
    ASSERT_TRUE(find(std::to_string(index)).failed_with(ENOENT));
  }
  EXPECT_EQ(file_system->lookups, floods + 1);
  EXPECT_EQ(cache().size(), cache().capacity());
  cache().clear();
  EXPECT_EQ(kernel.heap().used(), used);
}

TEST_F(Names, WithoutMemoryTheCacheGivesWayAndThenNothingIsMade) {
  ASSERT_TRUE(find("/a-miss").failed_with(ENOENT));
  const Charge rest = Charge::of(kernel.heap(), kernel.heap().left()).take();
  const Result<Path> first = make_directory(task, kCurrentDirectory, "/a", 0777);
  EXPECT_TRUE(first.ok());
  EXPECT_TRUE(make_directory(task, kCurrentDirectory, "/b", 0777).failed_with(ENOMEM));
  EXPECT_FALSE(top->entries.contains("b"));
}

TEST_F(Names, AVeryDeepTreeIsFreedWithoutRecursion) {
  file_system->endless = true;
  const uint64_t used = kernel.heap().used();
  for (int depth = 0; depth < 150'000; ++depth) task.fs().cwd = find("d").take();
  cache().clear();
  task.fs().cwd = root();
  EXPECT_EQ(kernel.heap().used(), used);
}

TEST_F(Names, AnUnstableNameFollowsTheFileSystem) {
  file_system->stable = false;
  make_directories({"/a"});
  const Path before = find("/a").take();
  EXPECT_EQ(find("/a")->dentry, before.dentry);

  top->entries["a"] = std::make_shared<FakeInode>(file_system, FileType::kRegular);
  EXPECT_EQ(find("/a")->inode().type(), FileType::kRegular);
  EXPECT_EQ(before.describe(root()), "/a (deleted)");
  top->entries.clear();
  EXPECT_TRUE(find("/a").failed_with(ENOENT));
}

TEST_F(Names, AMountOutlastsChangesBehindItAndFollowsARename) {
  file_system->stable = false;
  make_directories({"/cover", "/old", "/new", "/old/a", "/old/a/secret"});
  bind("/cover", "/old/a/secret");
  const Inode* cover = &find("/cover")->inode();
  ASSERT_TRUE(rename("/old/a", "/new/a").ok());

  top->entries.clear();
  cache().clear();
  EXPECT_EQ(&find("/new/a/secret")->inode(), cover);
  EXPECT_TRUE(find("/old").failed_with(ENOENT));
  EXPECT_TRUE(remove_directory(task, kCurrentDirectory, "/new/a/secret").failed_with(EBUSY));
  EXPECT_TRUE(rename("/new/a/secret", "/new/b").failed_with(EBUSY));
}

TEST_F(Names, DotDotLeavesABindOnlyThroughItsMountPoint) {
  make_directories({"/private", "/private/shown", "/private/shown/a", "/mnt", "/mnt/bind"});
  bind("/private/shown", "/mnt/bind");
  task.fs().cwd = find("/mnt/bind/a").take();
  EXPECT_EQ(where("../.."), "/mnt");
  EXPECT_EQ(where("../../../../.."), "/");

  ASSERT_TRUE(rename("/private/shown/a", "/private/a").ok());
  EXPECT_TRUE(find("..").failed_with(ENOENT));
  EXPECT_EQ(task.fs().cwd.text_from(root()), std::nullopt);
}

TEST_F(Names, MountsAreListedAsSeenFromARoot) {
  make_directories({"/source", "/jail", "/jail/inside", "/outside"});
  bind("/source", "/jail/inside");
  bind("/source", "/outside");
  EXPECT_EQ(mounts().describe(root()).size(), 3);

  const std::vector<MountDescription> seen = mounts().describe(find("/jail").take());
  ASSERT_EQ(seen.size(), 1);
  EXPECT_EQ(seen[0].mount_point, "/inside");
  EXPECT_EQ(seen[0].root, "/source");
  EXPECT_EQ(seen[0].parent_id, root().mount->id());
}

// Counts the change if it works.
void change_at_random(Task& task, std::minstd_rand& random, int& changes) {
  const auto some_path = [&] {
    std::string path;
    for (auto depth = random() % 3 + 1; depth != 0; --depth) path += {'/', "abc"[random() % 3]};
    return path;
  };
  const auto succeeds = [&] {
    const std::string path = some_path();
    switch (random() % 5) {
      case 0: return make_directory(task, kCurrentDirectory, path, 0777).ok();
      case 1: return remove_directory(task, kCurrentDirectory, path).ok();
      case 2: task.kernel().subsystem<DentryCache>().clear(); return false;
      default:
        const RenameMode mode = random() % 2 == 0 ? RenameMode::kReplace : RenameMode::kExchange;
        return rename_file(task, kCurrentDirectory, path, kCurrentDirectory, some_path(), mode)
            .ok();
    }
  };
  if (succeeds()) ++changes;
}

TEST_F(Names, ConcurrentChangesLeaveTheTreeAsTheFileSystemHasIt) {
  constexpr int kTasks = 4;
  file_system->slow = true;
  int changes = 0;
  std::vector<std::weak_ptr<Task>> workers;
  for (unsigned seed = 1; seed <= kTasks; ++seed) {
    ASSERT_TRUE(run_as_init(task, [&, seed](Task& self) {
                  workers.push_back(self.weak_from_this());
                  std::minstd_rand random(seed);
                  for (int step = 0; step < 500; ++step) change_at_random(self, random, changes);
                }).ok());
  }
  while (std::ranges::count_if(workers, &std::weak_ptr<Task>::expired) < kTasks)
    let_others_run(task);

  file_system->slow = false;
  EXPECT_GT(changes, 0);
  EXPECT_EQ(expect_agreement("", *top), file_system->directories);
}

}  // namespace
}  // namespace cordon::sentry
