// A kernel with no guest, in which a test calls inodes directly.
#pragma once

#include <gtest/gtest.h>

#include "platform/base/defer.h"
#include "platform/native/native_host.h"
#include "sentry/fs/tmpfs/tmpfs.h"
#include "sentry/kernel/spawn.h"

namespace cordon::sentry {

class FileSystemTest : public testing::Test {
 protected:
  static constexpr uint64_t kHeapLimit = 256 * kMiB;
  static constexpr uint64_t kDiskLimit = 8 * kMiB;

  // Whatever a test has made must have been given back.
  void TearDown() override {
    EXPECT_EQ(kernel.heap().used(), heap_at_start_);
    EXPECT_EQ(kernel.disk().used(), 0);
  }

  InodeRef new_tmpfs() { return make_tmpfs(kernel, {.permissions = 0755}).take(); }

  InodeRef add(const InodeRef& directory, std::string_view name, FileType type) {
    return directory->create(task, name, {type, 0755}).take();
  }

  InodeRef add_file(const InodeRef& directory, std::string_view name, std::string_view text) {
    InodeRef file = add(directory, name, FileType::kRegular);
    EXPECT_EQ(write(file, text).take(), text.size());
    return file;
  }

  Result<size_t> write(const InodeRef& file, std::string_view text, uint64_t offset = 0) {
    TRY(file->open_data(task, true));
    const Defer close([&] { file->close_data(true); });
    Source source(text_bytes(text));
    return file->write(task, source, offset);
  }

  std::string read(const InodeRef& file, uint64_t offset = 0, size_t limit = 256) {
    file->open_data(task, false).take();
    std::string text(limit, '?');
    Sink sink(std::as_writable_bytes(std::span(text)));
    text.resize(file->read(task, sink, offset).take());
    file->close_data(false);
    return text;
  }

  Attributes status(const InodeRef& file) { return file->attributes(task).take(); }

 private:
  class NoPlatform : public platform::Platform {
    [[nodiscard]] const Layout& layout() const override { return layout_; }
    Result<std::unique_ptr<platform::AddressSpace>> create_address_space() override {
      return Errno{ENOSYS};
    }
    Result<void> memory_barrier() override { return Errno{ENOSYS}; }

    Layout layout_{};
  };

  NoPlatform platform_;
  std::unique_ptr<platform::Host> host_ = platform::create_native_host();

 protected:
  Kernel kernel{platform_, *host_, {.heap_limit = kHeapLimit, .disk_limit = kDiskLimit}};
  std::unique_lock<KernelLock> held{kernel.lock()};
  Task& task = *create_init(kernel, {"test"});

 private:
  uint64_t heap_at_start_ = kernel.heap().used();
};

}  // namespace cordon::sentry
