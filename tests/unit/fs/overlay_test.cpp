#include "sentry/fs/overlay/overlay.h"

#include <fcntl.h>

#include <filesystem>
#include <map>
#include <random>
#include <set>
#include <thread>

#include <fmt/core.h>

#include "gofer/server/server.h"
#include "sentry/fs/host/gofer.h"
#include "sentry/fs/tmpfs/quota.h"
#include "tests/unit/fs/file_system_test.h"

namespace cordon::sentry {
namespace {

// A description of each file, by its path.
using Tree = std::map<std::string, std::string>;

class Overlay : public FileSystemTest {
 protected:
  void for_each_file(const InodeRef& directory, const std::string& prefix,
                     FunctionRef<void(const std::string&, const InodeRef&)> visit) {
    for (const DirectoryEntry& entry : directory->list(task).take()) {
      const InodeRef file = directory->lookup(task, entry.name).take();
      EXPECT_EQ(entry.type, file->type());
      EXPECT_EQ(entry.number, status(file).number);
      visit(prefix + entry.name, file);
      if (entry.type == FileType::kDirectory) for_each_file(file, prefix + entry.name + "/", visit);
    }
  }

  Tree describe(const InodeRef& root) {
    Tree tree;
    for_each_file(root, "", [&](const std::string& path, const InodeRef& file) {
      const Attributes now = status(file);
      std::string& text = tree[path];
      text = fmt::format("{} {:o} {}", static_cast<int>(file->type()), now.permissions, now.uid);
      if (file->type() == FileType::kDirectory) return;
      const int64_t old_time = now.modified.seconds < 1000 ? now.modified.seconds : -1;
      text += fmt::format(" {} {} {} {} ", now.links, now.size, now.represented_device, old_time);
      if (file->type() == FileType::kRegular) text += read(file);
      if (file->type() == FileType::kSymlink) text += file->read_link(task).take();
    });
    return tree;
  }

  std::string changes(const InodeRef& root) {
    std::string text;
    list_overlay_changes(task, *root, [&](const OverlayChange& change) {
      text += fmt::format("{}{} ", "+~-"[static_cast<int>(change.kind)], change.path);
      return true;
    }).take();
    return text;
  }

  InodeRef overlay_on(const InodeRef& lower) {
    return make_overlay(task, lower, new_tmpfs()).take();
  }
};

// Does the same things at random to an overlay and to a tmpfs, which must never differ.
class OverlayModel : public Overlay {
 protected:
  struct Place {
    InodeRef directory;
    std::string name;
    InodeRef file;
    std::set<InodeRef> above;
  };

  static Result<Place> pick(Task& task, std::mt19937& random, const InodeRef& root) {
    static constexpr std::array kNames{"a", "b", "c", ".cordon"};
    Place place{root};
    for (int depth = 0;; ++depth) {
      place.above.insert(place.directory);
      place.name = kNames[random() % kNames.size()];
      auto found = place.directory->lookup(task, place.name);
      if (!found.failed_with(ENOENT)) place.file = TRY(found);
      if (!is_directory(place.file) || depth == 3 || random() % 3 == 0) return place;
      place.directory = std::exchange(place.file, nullptr);
    }
  }

  static bool is_directory(const InodeRef& file) {
    return file && file->type() == FileType::kDirectory;
  }

  static NewNode invent(std::mt19937& random) {
    static constexpr std::array kTypes{FileType::kDirectory, FileType::kDirectory,
                                       FileType::kRegular,   FileType::kRegular,
                                       FileType::kSymlink,   FileType::kCharacterDevice};
    static constexpr std::array<uint32_t, 4> kModes{0755, 0700, 0, 04755};
    NewNode node{kTypes[random() % kTypes.size()], kModes[random() % kModes.size()]};
    node.uid = random() % 4 == 0 ? 7 : 0;
    if (node.type == FileType::kCharacterDevice) node.represented_device = 9;
    if (node.type == FileType::kSymlink) {
      node.permissions = 0777;
      node.link_target = random() % 2 == 0 ? "cordon:whiteout" : "a";
    }
    return node;
  }

  // The checks before each call are the VFS's.
  Result<void> rename(std::mt19937& random, const Place& from, const Place& to) {
    const auto mode = static_cast<RenameMode>(random() % 3);
    const bool same_kind = !to.file || is_directory(from.file) == is_directory(to.file);
    if (to.above.contains(from.file) || from.above.contains(to.file)) return Errno{EINVAL};
    if (mode == RenameMode::kReplace && !same_kind) return Errno{EISDIR};
    return from.directory->rename(task, from.name, *to.directory, to.name, mode);
  }

  Result<void> create(std::mt19937& random, const Place& place, bool may_link) {
    const NewNode node = invent(random);
    if (may_link && node.type == FileType::kRegular && random() % 2 == 0) {
      return place.directory->link(task, place.name,
                                   *TRY(place.directory->create_unnamed(task, node)));
    }
    TRY(place.directory->create(task, place.name, node));
    return {};
  }

  Result<void> step(uint32_t seed, const InodeRef& root, bool may_link) {
    std::mt19937 random(seed);
    const Place place = TRY(pick(task, random, root));
    const Place other = TRY(pick(task, random, root));
    const InodeRef& file = place.file;
    const uint64_t action = random() % 10;
    if (!file || action == 0) return create(random, place, may_link);
    if (action <= 2) return place.directory->remove(task, place.name, *file);
    if (action <= 4) return rename(random, place, other);
    if (action == 5) {
      const NewNode like = invent(random);
      if (file->type() == FileType::kSymlink) return file->set_attributes(task, {.uid = like.uid});
      return file->set_attributes(task, {.permissions = like.permissions, .uid = like.uid});
    }
    if (action == 6) return file->set_attributes(task, {.modified = Timespec{seed % 1000}});
    if (action == 7 && may_link) return other.directory->link(task, other.name, *file);
    if (file->type() != FileType::kRegular) return {};
    if (action == 8) return file->set_attributes(task, {.size = random() % 8});
    TRY(write(file, std::to_string(seed), random() % 8));
    return {};
  }

  // With `starve`, the heap or the files' share of it is nearly full at each call. Now and then a
  // new overlay takes over.
  void run(uint32_t round, const InodeRef& upper, UpperAttributes attributes, bool starve = false) {
    uint32_t seed = round * 1000;
    const InodeRef lower = new_tmpfs();
    const InodeRef model = new_tmpfs();
    // The lower tree has no hard links, because copy-up would part them.
    for (const uint32_t end = seed + 100; seed < end; ++seed) {
      ASSERT_EQ(step(seed, lower, false).ok(), step(seed, model, false).ok());
    }
    const Tree original = describe(lower);

    InodeRef root = make_overlay(task, lower, upper, attributes).take();
    for (const uint32_t end = seed + 120; seed < end; ++seed) {
      SCOPED_TRACE(seed);
      Charge hoard(kernel.heap());
      const uint64_t room =
          seed % 2 == 0 ? kHeapLimit - kernel.heap().used() : tmpfs::Quota::of(kernel)->room();
      if (starve) hoard.resize(room - seed * 7919 % 14000).take();
      const Result<void> actual = step(seed, root, true);
      hoard.resize(0).take();
      if (!starve || !(actual.failed_with(ENOMEM) || actual.failed_with(ENOSPC))) {
        const Result<void> expected = step(seed, model, true);
        ASSERT_EQ(actual.ok() ? 0 : actual.error().code, expected.ok() ? 0 : expected.error().code);
      }
      if (seed % 40 == 0) root = make_overlay(task, lower, upper, attributes).take();
      ASSERT_EQ(describe(root), describe(model));
    }
    EXPECT_EQ(describe(lower), original);
    expect_changes_cover(original, root);
    if (attributes == UpperAttributes::kOrdinary) expect_ordinary(upper);
  }

  void expect_changes_cover(const Tree& original, const InodeRef& root) {
    const std::string listed = " " + changes(root);
    for (const auto& [path, text] : describe(root)) {
      const auto old = original.find(path);
      if (old != original.end() && old->second == text) continue;
      const char* sign = old == original.end() ? " +" : " ~";
      EXPECT_NE(listed.find(sign + path + " "), std::string::npos) << path << " in" << listed;
    }
  }

  void expect_ordinary(const InodeRef& upper) {
    for_each_file(upper, "", [&](const std::string& path, const InodeRef& file) {
      EXPECT_NE(file->type(), FileType::kCharacterDevice) << path;
      EXPECT_EQ(status(file).uid, status(upper).uid) << path;
      EXPECT_EQ(status(file).permissions & 07600, 0600) << path;
    });
  }
};

TEST_F(OverlayModel, BehavesLikeATmpfs) {
  for (uint32_t round = 0; round < 12 && !HasFailure(); ++round) {
    run(round, new_tmpfs(), UpperAttributes::kAny);
    run(round, new_tmpfs(), UpperAttributes::kOrdinary);
  }
}

TEST_F(OverlayModel, ACallThatRunsOutOfMemoryChangesNothing) {
  for (uint32_t round = 0; round < 12 && !HasFailure(); ++round) {
    run(round, new_tmpfs(), UpperAttributes::kAny, true);
    run(round, new_tmpfs(), UpperAttributes::kOrdinary, true);
  }
}

TEST_F(OverlayModel, TheUpperLayerMayBeOnTheHost) {
  constexpr uint32_t kRounds = 2;
  const Defer restore([mask = umask(0)] { umask(mask); });
  const auto locate = [](const std::string& path) { return UniqueFd(open(path.c_str(), O_PATH)); };
  std::string top = testing::TempDir() + "overlay-XXXXXX";
  ASSERT_NE(mkdtemp(top.data()), nullptr);
  const Defer clean([&] { std::filesystem::remove_all(top); });
  gofer::Server::Resources resources{.reopener = gofer::Reopener(locate("/proc/self/fd")),
                                     .max_pins = 256};
  for (uint32_t round = 0; round < kRounds; ++round) {
    const std::string path = fmt::format("{}/{}", top, round);
    ASSERT_EQ(mkdir(path.c_str(), 0700), 0);
    resources.trees.push_back(gofer::Tree::open({path, true}, locate(path)).take());
  }

  auto [near, far] = Channel::create_pair().take();
  const std::jthread server([&resources, channel = std::move(far)]() mutable {
    EXPECT_TRUE(gofer::Server(std::move(resources)).serve(channel).ok());
  });
  const auto host = std::make_shared<Gofer>(kernel, gofer::Client::connect(std::move(near)).take());
  for (uint32_t round = 0; round < kRounds && !HasFailure(); ++round) {
    run(round, host->root(round, CachePolicy::kExclusive).take(), UpperAttributes::kOrdinary);
  }
}

TEST_F(Overlay, CopiesOnlyTheDataThatItHasTo) {
  const InodeRef lower = new_tmpfs();
  add_file(lower, "dense", std::string(kMiB, 'x'));
  ASSERT_TRUE(write(add_file(lower, "sparse", "start"), "end", kGiB).ok());
  const InodeRef root = overlay_on(lower);
  const uint64_t before = kernel.disk().used();

  const InodeRef dense = root->lookup(task, "dense").take();
  ASSERT_TRUE(dense->set_attributes(task, {.permissions = 0600}).ok());
  ASSERT_TRUE(root->rename(task, "dense", *root, "moved", RenameMode::kReplace).ok());
  ASSERT_TRUE(dense->set_attributes(task, {.size = 2}).ok());
  const InodeRef sparse = root->lookup(task, "sparse").take();
  ASSERT_TRUE(write(sparse, "S").ok());

  EXPECT_EQ(read(dense) + read(sparse, 0, 5) + read(sparse, kGiB), "xxStartend");
  EXPECT_LT(kernel.disk().used() - before, 8 * kPageSize);
}

TEST_F(Overlay, ACopyThatDoesNotFitLeavesTheFileAsItWas) {
  const InodeRef lower = new_tmpfs();
  add_file(lower, "file", std::string(kDiskLimit * 2 / 3, 'x'));
  const InodeRef root = overlay_on(lower);
  const uint64_t before = kernel.disk().used();
  const InodeRef file = root->lookup(task, "file").take();
  EXPECT_TRUE(write(file, "new").failed_with(ENOSPC));
  EXPECT_EQ(read(file, 0, 3), "xxx");
  EXPECT_EQ(kernel.disk().used(), before);
  EXPECT_EQ(changes(root), "");
}

TEST_F(Overlay, NumbersOutlastCopyUpUnlessItPartsHardLinks) {
  const InodeRef lower = new_tmpfs();
  add_file(lower, "single", "old");
  ASSERT_TRUE(lower->link(task, "second", *add_file(lower, "first", "old")).ok());
  const InodeRef root = overlay_on(lower);
  const auto number = [&](const char* name) { return status(*root->lookup(task, name)).number; };
  const uint64_t single = number("single");
  ASSERT_EQ(number("first"), number("second"));

  for (const char* name : {"single", "first"}) write(*root->lookup(task, name), "new").take();
  EXPECT_EQ(number("single"), single);
  EXPECT_NE(number("first"), number("second"));
  EXPECT_EQ(read(*root->lookup(task, "second")), "old");
}

TEST_F(Overlay, ARemovedLowerFileCanStillBeChanged) {
  const InodeRef lower = new_tmpfs();
  add_file(lower, "file", "old text");
  const InodeRef root = overlay_on(lower);
  const InodeRef file = root->lookup(task, "file").take();
  ASSERT_TRUE(root->remove(task, "file", *file).ok());
  ASSERT_TRUE(file->set_attributes(task, {.permissions = 0400}).ok());
  ASSERT_TRUE(write(file, "new").ok());
  EXPECT_EQ(read(file), "new text");
  EXPECT_EQ(status(file).permissions, 0400);
  EXPECT_EQ(status(file).links, 0);
  EXPECT_EQ(changes(root), "-file ");
}

TEST_F(Overlay, TheLowerLayerMayBeOneFileOrNothing) {
  const InodeRef lower = add_file(new_tmpfs(), "file", "old");
  const InodeRef file = overlay_on(lower);
  EXPECT_EQ(changes(file), "");
  ASSERT_TRUE(write(file, "n").ok());
  EXPECT_EQ(read(file) + read(lower) + changes(file), "nldold~ ");

  const InodeRef root = overlay_on(nullptr);
  add_file(add(root, "directory", FileType::kDirectory), "file", "");
  EXPECT_EQ(changes(root), "+directory +directory/file ");
  EXPECT_EQ(*count_overlay_changes(task, *root, 1), 1);
}

TEST_F(Overlay, ARenamedDirectoryCountsAsRemovedAndAdded) {
  const InodeRef lower = new_tmpfs();
  add_file(add(lower, "old", FileType::kDirectory), "file", "");
  add_file(add(lower, "same", FileType::kDirectory), "file", "");
  const InodeRef root = overlay_on(lower);
  ASSERT_TRUE(root->rename(task, "old", *root, "new", RenameMode::kReplace).ok());
  EXPECT_EQ(changes(root), "+new +new/file -old ");
}

TEST_F(Overlay, ADamagedLayerGivesAnError) {
  const InodeRef upper = new_tmpfs();
  const std::string stub = "cordon:" + std::string(32, 'a');
  ASSERT_TRUE(upper->create(task, "stub", {.type = FileType::kSymlink, .link_target = stub}).ok());
  const InodeRef directory = add(upper, "directory", FileType::kDirectory);
  add_file(add(directory, ".cordon", FileType::kDirectory), "record", "nonsense");
  const InodeRef root = make_overlay(task, nullptr, upper).take();
  EXPECT_TRUE(root->lookup(task, "stub").failed_with(EUCLEAN));
  EXPECT_TRUE(root->lookup(task, "directory").failed_with(EUCLEAN));
}

TEST_F(Overlay, CopiesUpAndFreesATreeThatIsDeeperThanTheStack) {
  constexpr int kDepth = 30'000;
  const InodeRef lower = new_tmpfs();
  InodeRef deepest = lower;
  for (int depth = 0; depth < kDepth; ++depth) deepest = add(deepest, "d", FileType::kDirectory);
  const InodeRef root = overlay_on(lower);
  deepest = root;
  for (int depth = 0; depth < kDepth; ++depth) deepest = deepest->lookup(task, "d").take();
  add_file(deepest, "file", "");
  EXPECT_EQ(*count_overlay_changes(task, *root), 1);
}

}  // namespace
}  // namespace cordon::sentry
