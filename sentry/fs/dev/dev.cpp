#include "sentry/fs/dev/dev.h"

#include <sys/ioctl.h>
#include <sys/sysmacros.h>

#include <linux/random.h>

#include "sentry/fs/tmpfs/tmpfs.h"
#include "sentry/kernel/task.h"
#include "sentry/syscalls/arguments.h"
#include "sentry/tty/terminal_file.h"
#include "sentry/vfs/device.h"

namespace cordon::sentry {
namespace {

// Fills `sink` from `produce`, which runs without the kernel lock. A signal cuts a long read short.
Result<size_t> fill(Task& task, Sink& sink, FunctionRef<void(MutableBytes)> produce) {
  std::vector<std::byte> buffer(std::min<size_t>(sink.remaining(), 64 * kKiB));
  const auto put_some = [&] {
    const auto part = MutableBytes(buffer).first(std::min(buffer.size(), sink.remaining()));
    produce(part);
    return sink.put(part);
  };
  size_t total = 0;
  while (sink.remaining() != 0 && (total == 0 || !task.needs_attention())) {
    const auto size = unlocked(task, put_some);
    if (!size.ok()) return total != 0 ? total : size;
    total += *size;
  }
  return total;
}

// Has nothing to read, and takes whatever is written without looking at it. Like those below, it
// accepts any position and stays at zero.
class Null : public File {
 public:
  Null(Path path, uint32_t flags, Charge charge)
      : File(std::move(path), flags), charge_(std::move(charge)) {}

  Result<size_t> read(Task& /*task*/, Sink& /*sink*/) override { return 0; }
  Result<size_t> write(Task& /*task*/, Source& source) override {
    const size_t size = source.remaining();
    source.skip(size);
    return size;
  }
  Result<size_t> read_at(Task& task, Sink& sink, uint64_t /*offset*/) final {
    return read(task, sink);
  }
  Result<size_t> write_at(Task& task, Source& source, uint64_t /*offset*/) final {
    return write(task, source);
  }
  Result<uint64_t> seek(Task& /*task*/, int64_t /*offset*/, int /*whence*/) final { return 0; }

 private:
  Charge charge_;
};

class Zeros : public Null {
 public:
  using Null::Null;

  Result<size_t> read(Task& task, Sink& sink) final {
    return fill(task, sink, [](MutableBytes /*already_zero*/) {});
  }
};

class Zero final : public Zeros {
 public:
  using Zeros::Zeros;

  Result<std::shared_ptr<Backing>> backing(Task& /*task*/, const MapAccess& /*access*/) override {
    return nullptr;
  }
};

class Full final : public Zeros {
 public:
  using Zeros::Zeros;

  Result<size_t> write(Task& /*task*/, Source& /*source*/) override { return Errno{ENOSPC}; }
};

// The host's generator is seeded already, so what is written is of no use to it.
class Urandom : public Null {
 public:
  using Null::Null;

  Result<size_t> read(Task& task, Sink& sink) final { return read_random(task, sink); }
  Result<uint64_t> ioctl(Task& task, uint32_t request, Address argument) final {
    if (request != RNDGETENTCNT) return Errno{EINVAL};
    TRY(Out<int32_t>{argument}.write(task, kEntropyBits));
    return 0;
  }
};

// Differs only in that programs may wait for it to be seeded.
class Random final : public Urandom {
 public:
  using Urandom::Urandom;

  Events poll(const Task& /*task*/) override { return kReadable; }
  WaitQueue* wait_queue(const Task& /*task*/) override { return &never_notified_; }

 private:
  WaitQueue never_notified_;
};

template <class Device>
Result<FileRef> open_device(Task& task, const Path& path, uint32_t flags) {
  auto charge = TRY(Charge::of(task.kernel().heap(), sizeof(Device)));
  return std::make_shared<Device>(path, flags, std::move(charge));
}

}  // namespace

Result<size_t> read_random(Task& task, Sink& sink) {
  return fill(task, sink, [&](MutableBytes bytes) { task.kernel().host().fill_random(bytes); });
}

Result<InodeRef> create_dev(Task& task) {
  InodeRef root = TRY(make_tmpfs(task.kernel(), {.permissions = 0755}));
  Result<void> status;
  const auto add = [&](std::string_view name, const NewNode& node) {
    if (const auto made = root->create(task, name, node); !made.ok()) status = made.error();
  };
  const auto device = [&](std::string_view name, uint64_t number, DeviceRegistry::Opener opener) {
    task.kernel().subsystem<DeviceRegistry>().add(number, std::move(opener));
    add(name,
        {.type = FileType::kCharacterDevice, .permissions = 0666, .represented_device = number});
  };
  const auto link = [&](std::string_view name, std::string target) {
    add(name, {.type = FileType::kSymlink, .permissions = 0777, .link_target = std::move(target)});
  };

  device("null", makedev(1, 3), open_device<Null>);
  device("zero", makedev(1, 5), open_device<Zero>);
  device("full", makedev(1, 7), open_device<Full>);
  device("random", makedev(1, 8), open_device<Random>);
  device("urandom", makedev(1, 9), open_device<Urandom>);
  device("tty", makedev(5, 0), open_controlling_terminal);
  link("ptmx", "pts/ptmx");
  link("fd", "/proc/self/fd");
  link("stdin", "/proc/self/fd/0");
  link("stdout", "/proc/self/fd/1");
  link("stderr", "/proc/self/fd/2");
  add("pts", {.type = FileType::kDirectory, .permissions = 0755});
  add("shm", {.type = FileType::kDirectory, .permissions = 01777});
  TRY(status);
  return root;
}

}  // namespace cordon::sentry
