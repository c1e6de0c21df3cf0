#include <dirent.h>
#include <fcntl.h>

#include <bitset>
#include <random>

#include "platform/base/host_io.h"
#include "sentry/fs/tmpfs/extents.h"
#include "sentry/fs/tmpfs/storage.h"
#include "tests/unit/fs/file_system_test.h"

namespace cordon::sentry {
namespace {

using Tmpfs = FileSystemTest;
constexpr uint64_t kSmallSize = tmpfs::Storage::kSmallSize;

size_t count_open_descriptors() {
  DIR* directory = opendir("/proc/self/fd");
  size_t count = 0;
  while (readdir(directory) != nullptr) ++count;
  closedir(directory);
  return count;
}

TEST(ExtentSet, AgreesWithABitmap) {
  constexpr size_t kSize = 64;
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): each run is the same.
  tmpfs::ExtentSet set;
  std::bitset<kSize> bits;
  for (int step = 0; step < 3000; ++step) {
    const uint64_t start = random() % kSize;
    const tmpfs::Extent extent{start, std::min(kSize, start + random() % 12)};
    std::bitset<kSize> mask;
    for (uint64_t at = extent.start; at < extent.end; ++at) mask.set(at);

    const uint64_t missing = (mask & ~bits).count();
    ASSERT_EQ(set.missing_from(extent), missing);
    const tmpfs::Extent affordable = set.affordable_part(extent, 3);
    ASSERT_EQ(set.missing_from(affordable), std::min<uint64_t>(missing, 3));
    ASSERT_TRUE(affordable == extent || !bits[affordable.end]);

    const bool adding = random() % 2 == 0;
    adding ? set.add(extent) : set.remove(extent);
    bits = adding ? bits | mask : bits & ~mask;
    ASSERT_EQ(set.total_size(), bits.count());
    ASSERT_EQ(set.count(), (bits & ~(bits << 1)).count());
  }
}

TEST_F(Tmpfs, ChargesPagesAndNotHoles) {
  const InodeRef file = add_file(new_tmpfs(), "file", "start");
  ASSERT_TRUE(write(file, "end", kGiB).ok());
  EXPECT_EQ(status(file).blocks, 2 * kPageSize / 512);
  EXPECT_EQ(file->file_system().usage(task)->free_bytes, kDiskLimit - 2 * kPageSize);
  EXPECT_EQ(read(file, 3, 4), std::string("rt\0\0", 4));
  EXPECT_EQ(*file->find_extent(task, 0, true), kPageSize);
  EXPECT_EQ(*file->find_extent(task, kPageSize, false), kGiB);

  ASSERT_TRUE(file->allocate(task, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, kGiB + 1).ok());
  EXPECT_EQ(kernel.disk().used(), kPageSize);
  EXPECT_EQ(read(file, kGiB), std::string("\0nd", 3));
}

TEST_F(Tmpfs, AFullDiskCutsAWriteShortAndThenRefuses) {
  const InodeRef file = add_file(new_tmpfs(), "file", "");
  EXPECT_TRUE(file->allocate(task, 0, 0, kDiskLimit + 1).failed_with(ENOSPC));
  ASSERT_TRUE(file->allocate(task, 0, 0, kDiskLimit).ok());
  EXPECT_EQ(*write(file, "four", kDiskLimit - 1), 1);
  EXPECT_TRUE(write(file, "our", kDiskLimit).failed_with(ENOSPC));
  EXPECT_EQ(status(file).size, kDiskLimit);
}

TEST_F(Tmpfs, ChargesWhatAWritableMappingCanReach) {
  const InodeRef file = add_file(new_tmpfs(), "file", "x");
  const auto mapping = file->backing(task, {.shared = true, .write = true, .end = kGiB}).take();
  EXPECT_TRUE(file->set_attributes(task, {.size = kGiB}).failed_with(ENOSPC));
  EXPECT_TRUE(write(file, "x", kGiB - 1).failed_with(ENOSPC));
  ASSERT_TRUE(file->set_attributes(task, {.size = kMiB}).ok());
  ASSERT_TRUE(file->allocate(task, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, kMiB).ok());
  EXPECT_EQ(kernel.disk().used(), kMiB);
}

TEST_F(Tmpfs, OnlyLargeFilesGoToDisk) {
  int scratch_files = 0;
  const auto scratch = [&](Task&) {
    ++scratch_files;
    return host::create_memory_file(0);
  };
  const InodeRef file = add_file(make_tmpfs(kernel, {.scratch_files = scratch}).take(), "f", "old");
  ASSERT_TRUE(file->backing(task, {.end = kPageSize}).ok());
  ASSERT_TRUE(write(file, "x", kSmallSize - 1).ok());
  EXPECT_EQ(scratch_files, 0);
  ASSERT_TRUE(write(file, "y", kSmallSize).ok());
  EXPECT_EQ(scratch_files, 1);
  EXPECT_EQ(read(file, 0, 3) + read(file, kSmallSize - 1), "oldxy");
}

TEST_F(Tmpfs, AFullHeapRefusesNewInodesAndHostFiles) {
  const InodeRef root = new_tmpfs();
  const InodeRef file = add_file(root, "file", "text");
  const auto hoard = Charge::of(kernel.heap(), kHeapLimit - kernel.heap().used());
  EXPECT_EQ(root->file_system().usage(task)->free_files, 0);
  EXPECT_TRUE(root->create(task, "other", {}).failed_with(ENOSPC));
  EXPECT_TRUE(file->set_attributes(task, {.size = kGiB}).failed_with(ENOSPC));
  EXPECT_EQ(read(file), "text");
}

TEST_F(Tmpfs, FilesThatWereMappedGiveTheirDescriptorsBack) {
  const InodeRef root = new_tmpfs();
  const InodeRef busy = add_file(root, "busy", "text");
  const auto mapping = busy->backing(task, {}).take();
  const size_t before = count_open_descriptors();
  for (int number = 0; number < 1000; ++number) {
    const std::string name = std::to_string(number);
    const InodeRef file = add_file(root, name, "      ");
    const auto backing = file->backing(task, {.shared = true, .write = true, .end = 1}).take();
    ASSERT_TRUE(host::write_at(backing->file()->get(), text_bytes(name), 0).ok());
  }
  EXPECT_LT(count_open_descriptors() - before, 100);
  EXPECT_EQ(read(root->lookup(task, "12").take()), "12    ");
  EXPECT_EQ(*busy->backing(task, {}), mapping);
}

TEST_F(Tmpfs, AMoveLosesNoWrite) {
  // The scratch file takes its time, as a gofer would, and a second writer arrives meanwhile.
  bool arrived = false;
  bool finished = false;
  InodeRef moving;
  const auto second_writer = [&](Task& other) {
    Source source(text_bytes("second"));
    arrived = true;
    EXPECT_TRUE(moving->write(other, source, 0).ok());
    finished = true;
  };
  const auto await = [&](const bool& flag) {
    while (!flag) unlocked(task, [&] { kernel.host().yield(); });
  };
  const auto scratch = [&](Task&) {
    run_as_init(task, second_writer).take();
    await(arrived);
    return host::create_memory_file(0);
  };
  moving = add_file(make_tmpfs(kernel, {.scratch_files = scratch}).take(), "file", "first");
  ASSERT_TRUE(write(moving, "end", kSmallSize).ok());
  await(finished);
  EXPECT_EQ(read(moving, 0, 6) + read(moving, kSmallSize), "secondend");
}

TEST_F(Tmpfs, FreesATreeThatIsDeeperThanTheStack) {
  const InodeRef root = new_tmpfs();
  InodeRef deepest = root;
  for (int depth = 0; depth < 100'000; ++depth) deepest = add(deepest, "d", FileType::kDirectory);
  EXPECT_EQ(status(root).links, 3);
}

TEST_F(Tmpfs, NamesLeaveRoomToListThem) {
  const InodeRef root = new_tmpfs();
  const InodeRef file = add(root, "file", FileType::kRegular);
  const auto hoard = Charge::of(kernel.heap(), tmpfs::Quota::of(kernel)->room() - kMiB);
  const uint64_t before = kernel.heap().used();
  Result<void> linked;
  for (int number = 0; linked.ok(); ++number)
    linked = root->link(task, std::to_string(number), *file);
  EXPECT_TRUE(linked.failed_with(ENOSPC));
  EXPECT_LE(kernel.heap().used() - before, kMiB / 2 + kPageSize);
  EXPECT_LE(kernel.heap().used(), kHeapLimit / 4 * 3);
  EXPECT_EQ(root->file_system().usage(task)->free_files, 0);
}

TEST_F(Tmpfs, LargeFilesLeaveDescriptorsForPrograms) {
  tmpfs::Quota::of(kernel)->set_descriptor_limit(16);
  const InodeRef root = new_tmpfs();
  const auto add_large = [&](int number) {
    return write(add(root, std::to_string(number), FileType::kRegular), "x", kSmallSize);
  };
  for (int number = 0; number < 8; ++number) ASSERT_TRUE(add_large(number).ok());
  EXPECT_TRUE(add_large(8).failed_with(ENOSPC));
  ASSERT_TRUE(root->lookup(task, "0").take()->set_attributes(task, {.size = 0}).ok());
  EXPECT_TRUE(add_large(9).ok());
  EXPECT_TRUE(add_file(root, "program", "text")->backing(task, {}).ok());
}

}  // namespace
}  // namespace cordon::sentry
