#include "sentry/fs/pipe/pipe.h"

#include <fcntl.h>
#include <sys/ioctl.h>

#include <algorithm>
#include <bit>
#include <deque>

#include "platform/base/defer.h"
#include "sentry/fs/pipe/byte_queue.h"
#include "sentry/kernel/task.h"
#include "sentry/vfs/open.h"

namespace cordon::sentry {
namespace {

constexpr size_t kDefaultPages = 16;
constexpr uint64_t kMaxSize = 2 * kGiB;
constexpr uint64_t kPipeOverhead = kKiB;
// The most that one splice moves, by a copy under the kernel lock.
constexpr size_t kMaxSplice = 128 * kKiB;

// Linux measures a pipe in pages, which may be partly filled, and programs can tell: by when the
// pipe is full, and by which writes are atomic. The bytes lie in one queue, and this is the account
// of the pages that they would take.
class Pages {
 public:
  [[nodiscard]] size_t count() const { return pages_.size(); }

  // How much of a write of `size` bytes joins the last page: its odd part, if all of that fits.
  [[nodiscard]] size_t mergeable(size_t size) const {
    const size_t odd = size % kPageSize;
    const bool fits = !pages_.empty() && !pages_.back().packet;
    return fits && pages_.back().end + odd <= kPageSize ? odd : 0;
  }

  void add(size_t size, size_t merged, bool packets) {
    if (merged != 0) pages_.back().end += static_cast<uint16_t>(merged);
    for (size -= merged; size != 0; size -= pages_.back().end) {
      pages_.push_back({0, static_cast<uint16_t>(std::min(size, kPageSize)), packets});
    }
  }

  // How many bytes a read of `size` may have: it ends with the first packet.
  [[nodiscard]] size_t reach(size_t size) const {
    size_t total = 0;
    for (const Page& page : pages_) {
      total += page.size();
      if (page.packet || total >= size) break;
    }
    return std::min(total, size);
  }

  // Returns how many bytes go, which is more than `size` if that ends inside a packet.
  size_t remove(size_t size) {
    size_t removed = 0;
    while (removed < size) {
      Page& page = pages_.front();
      const size_t part = page.packet ? page.size() : std::min(page.size(), size - removed);
      page.start += static_cast<uint16_t>(part);
      removed += part;
      if (page.size() == 0) pages_.pop_front();
    }
    return removed;
  }

 private:
  struct Page {
    uint16_t start;
    uint16_t end;
    bool packet;

    [[nodiscard]] size_t size() const { return size_t{end} - start; }
  };

  std::deque<Page> pages_;
};

class Pipe {
 public:
  // The files that have one end open.
  struct End {
    uint64_t open = 0;
    uint64_t ever_opened = 0;
  };

  Pipe(Budget& heap, Charge charge, bool named)
      : heap_(heap), charge_(std::move(charge)), named_(named), bytes_(heap) {}

  static Result<std::shared_ptr<Pipe>> create(Kernel& kernel, Inode& inode, bool named) {
    auto charge = TRY(Charge::of(kernel.heap(), kPipeOverhead));
    auto pipe = std::make_shared<Pipe>(kernel.heap(), std::move(charge), named);
    inode.commons()->endpoint = pipe;
    return pipe;
  }

  [[nodiscard]] bool named() const { return named_; }
  [[nodiscard]] size_t size() const { return bytes_.size(); }
  [[nodiscard]] size_t capacity() const { return max_pages_ * kPageSize; }
  [[nodiscard]] bool full() const { return pages_.count() >= max_pages_; }

  Result<size_t> read(Sink& sink);
  Result<size_t> write(Source& source, bool packets);
  Result<size_t> drain(size_t limit, bool keeps, FunctionRef<Result<size_t>(Bytes)> take);
  Result<size_t> fill(size_t limit, FunctionRef<Result<size_t>(MutableBytes)> give);
  Result<uint64_t> resize(const Credentials& credentials, uint32_t size);

  End readers;
  End writers;
  WaitQueue changes;
  // Apart from `changes`, so that an open raises no event for those who poll.
  WaitQueue openings;

 private:
  // A splice can overfill it, if another writer came while its bytes were being fetched.
  [[nodiscard]] size_t free_room() const {
    return (max_pages_ - std::min(max_pages_, pages_.count())) * kPageSize;
  }
  void consume(size_t size);

  Budget& heap_;
  Charge charge_;
  bool is_being_drained_ = false;
  bool has_turned_away_ = false;
  bool named_;
  size_t max_pages_ = kDefaultPages;
  ByteQueue bytes_;
  Pages pages_;
};

Result<size_t> Pipe::read(Sink& sink) {
  if (sink.remaining() == 0) return size_t{0};
  if (bytes_.empty()) return writers.open == 0 ? Result<size_t>(size_t{0}) : Errno{EAGAIN};
  if (is_being_drained_) {
    has_turned_away_ = true;
    return Errno{EAGAIN};
  }
  const size_t copied = TRY(bytes_.peek(sink, pages_.reach(sink.remaining())));
  consume(copied);
  return copied;
}

void Pipe::consume(size_t size) {
  const bool was_full = full();
  bytes_.drop(pages_.remove(size));
  if (was_full && !full()) changes.notify(kWritable);
}

Result<size_t> Pipe::drain(size_t limit, bool keeps, FunctionRef<Result<size_t>(Bytes)> take) {
  if (bytes_.empty()) return writers.open == 0 ? Result<size_t>(size_t{0}) : Errno{EAGAIN};
  if (is_being_drained_) {
    has_turned_away_ = true;
    return Errno{EAGAIN};
  }
  const size_t size = pages_.reach(std::min(limit, kMaxSplice));
  const Charge charge = TRY(Charge::of(heap_, size));
  std::vector<std::byte> copy(size);
  Sink sink(copy);
  TRY(bytes_.peek(sink));

  is_being_drained_ = true;
  const Defer finish([&] {
    is_being_drained_ = false;
    if (std::exchange(has_turned_away_, false)) changes.notify(kReadable);
  });
  const size_t taken = TRY(take(copy));
  if (!keeps) consume(taken);
  return taken;
}

Result<size_t> Pipe::fill(size_t limit, FunctionRef<Result<size_t>(MutableBytes)> give) {
  if (readers.open == 0) return Errno{EPIPE};
  const size_t size = std::min({limit, kMaxSplice, free_room()});
  if (size == 0) return Errno{EAGAIN};
  // Enough for the queue too, so that bytes which have left their source are not lost.
  Charge charge = TRY(Charge::of(heap_, 2 * (size + bytes_.size())));
  std::vector<std::byte> copy(size);
  copy.resize(TRY(give(copy)));
  if (copy.empty()) return size_t{0};
  charge.overdraw(0);
  TRY(bytes_.push(Bytes(copy)));
  pages_.add(copy.size(), 0, false);
  changes.notify(kReadable);
  return copy.size();
}

Result<size_t> Pipe::write(Source& source, bool packets) {
  const size_t wanted = source.remaining();
  if (wanted == 0) return size_t{0};
  if (readers.open == 0) return Errno{EPIPE};

  // A write of at most PIPE_BUF, which is a page, finds room for all of itself or for none.
  const size_t merged = pages_.mergeable(wanted);
  const size_t size = std::min(wanted, merged + free_room());
  if (size == 0) return Errno{EAGAIN};

  size_t copied = size;
  if (size <= kPageSize) {
    TRY(bytes_.push_exactly(source, size));
  } else {
    copied = TRY(bytes_.push(source, size));
  }
  pages_.add(copied, std::min(merged, copied), packets);
  changes.notify(kReadable);
  return copied;
}

Result<uint64_t> Pipe::resize(const Credentials& credentials, uint32_t size) {
  if (size > kMaxSize) return Errno{EINVAL};
  const uint64_t rounded = std::bit_ceil(std::max<uint64_t>(size, kPageSize));
  if (rounded > std::max(capacity(), kMaxUnprivilegedPipeSize) &&
      !credentials.has(CAP_SYS_RESOURCE)) {
    return Errno{EPERM};
  }
  if (rounded / kPageSize < pages_.count()) return Errno{EBUSY};
  max_pages_ = rounded / kPageSize;
  if (!full()) changes.notify(kWritable);
  return rounded;
}

class PipeFile final : public File {
 public:
  PipeFile(Path path, uint32_t flags, std::shared_ptr<Pipe> pipe)
      : File(std::move(path), flags), pipe_(std::move(pipe)) {
    if (readable()) join(pipe_->readers);
    if (writable()) join(pipe_->writers);
  }

  ~PipeFile() override {
    if (readable()) --pipe_->readers.open;
    if (writable()) --pipe_->writers.open;
    if ((pipe_->readers.open == 0) != (pipe_->writers.open == 0)) pipe_->changes.notify();
  }

  [[nodiscard]] Pipe& pipe() const { return *pipe_; }
  // For a reader that did not wait for a writer: no hang-up shows until one has come and gone.
  void await_first_writer() { writers_before_ = pipe_->writers.ever_opened; }

  Result<size_t> read(Task& /*task*/, Sink& sink) override { return pipe_->read(sink); }
  Result<size_t> write(Task& /*task*/, Source& source) override {
    return pipe_->write(source, (flags() & O_DIRECT) != 0);
  }

  Events poll(const Task& /*task*/) override {
    Events events = 0;
    if (readable()) {
      const Pipe::End& writers = pipe_->writers;
      if (pipe_->size() != 0) events |= kReadable;
      if (writers.open == 0 && writers.ever_opened != writers_before_) events |= kHangup;
    }
    if (writable()) {
      if (!pipe_->full()) events |= kWritable;
      if (pipe_->readers.open == 0) events |= kError;
    }
    return events;
  }

  WaitQueue* wait_queue(const Task& /*task*/) override { return &pipe_->changes; }

  Result<uint64_t> ioctl(Task& task, uint32_t request, Address argument) override {
    if (request != FIONREAD) return File::ioctl(task, request, argument);
    TRY(task.copy_out(argument, bytes_of(static_cast<uint32_t>(pipe_->size()))));
    return uint64_t{0};
  }

  Result<uint64_t> control(Task& task, int command, uint64_t argument) override {
    switch (command) {
      case F_GETPIPE_SZ: return pipe_->capacity();
      case F_SETPIPE_SZ: return pipe_->resize(task.credentials(), static_cast<uint32_t>(argument));
      default: return File::control(task, command, argument);
    }
  }

 private:
  void join(Pipe::End& end) {
    ++end.open;
    ++end.ever_opened;
    pipe_->openings.notify();
  }

  std::shared_ptr<Pipe> pipe_;
  std::optional<uint64_t> writers_before_;
};

// A partner that has opened and closed again still ends the wait.
Result<void> wait_for_partner(Task& task, Pipe& pipe, const Pipe::End& partner) {
  const uint64_t before = partner.ever_opened;
  return wait_until(task, pipe.openings, kAnyEvent, [&] { return partner.ever_opened != before; });
}

}  // namespace

Result<PipeEnds> create_pipe(Task& task, uint32_t flags) {
  const Path path = TRY(anonymous_path(task, FileType::kFifo));
  const auto pipe = TRY(Pipe::create(task.kernel(), path.inode(), false));
  return PipeEnds{
      std::make_shared<PipeFile>(path, O_RDONLY | (flags & O_NONBLOCK), pipe),
      std::make_shared<PipeFile>(path, O_WRONLY | (flags & (O_NONBLOCK | O_DIRECT)), pipe)};
}

Result<FileRef> open_fifo(Task& task, const Path& path, uint32_t flags) {
  const uint32_t access = flags & O_ACCMODE;
  const bool nonblocking = (flags & O_NONBLOCK) != 0;
  if (access == O_ACCMODE) return Errno{EINVAL};

  auto pipe = std::static_pointer_cast<Pipe>(path.inode().commons()->endpoint.lock());
  if (!pipe) pipe = TRY(Pipe::create(task.kernel(), path.inode(), true));
  const Pipe::End& partner = access == O_RDONLY ? pipe->writers : pipe->readers;
  const bool alone = pipe->named() && access != O_RDWR && partner.open == 0;
  if (alone && nonblocking && access == O_WRONLY) return Errno{ENXIO};

  auto file = std::make_shared<PipeFile>(path, flags, pipe);
  if (alone && nonblocking) file->await_first_writer();
  if (alone && !nonblocking) TRY(wait_for_partner(task, *pipe, partner));
  return file;
}

bool is_pipe(const File& file) { return dynamic_cast<const PipeFile*>(&file) != nullptr; }

bool is_same_pipe(const File& one, const File& other) {
  return is_pipe(one) && is_pipe(other) &&
         &static_cast<const PipeFile&>(one).pipe() == &static_cast<const PipeFile&>(other).pipe();
}

Result<size_t> drain_pipe(File& pipe, size_t limit, bool keeps,
                          FunctionRef<Result<size_t>(Bytes)> take) {
  return static_cast<PipeFile&>(pipe).pipe().drain(limit, keeps, take);
}

Result<size_t> fill_pipe(File& pipe, size_t limit, FunctionRef<Result<size_t>(MutableBytes)> give) {
  return static_cast<PipeFile&>(pipe).pipe().fill(limit, give);
}

}  // namespace cordon::sentry
