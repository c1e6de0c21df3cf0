#include "platform/base/host_io.h"

#include <poll.h>
#include <unistd.h>

#include "tools/fuzz/machine/descriptors.h"

namespace cordon::host {
namespace {

using fuzz::Description;
using fuzz::Descriptors;

enum class Use { kRead, kWrite };

Description& at(int fd) { return Descriptors::current().at(fd); }

Result<fuzz::HostFile*> file_for(int fd, Use use) {
  const Description& description = at(fd);
  if (description.is_paired) return Errno{ESPIPE};
  if (use == Use::kWrite && !description.is_writable) return Errno{EBADF};
  if (Descriptors::current().host().is_failure_due())
    return Errno{use == Use::kWrite ? ENOSPC : EIO};
  return description.file.get();
}

void deliver(Description& peer, Description::Packet packet) {
  peer.received.push_back(std::move(packet));
  if (peer.on_packet) return peer.on_packet();
  Descriptors::current().note_change();
}

Result<size_t> read_stream(Description& stream, MutableBytes into) {
  if (stream.received.empty()) return stream.peer.expired() ? Result<size_t>(0U) : Errno{EAGAIN};
  std::vector<std::byte>& bytes = stream.received.front().bytes;
  const size_t size = copy_bytes(into, bytes);
  bytes.erase(bytes.begin(), bytes.begin() + static_cast<ptrdiff_t>(size));
  if (bytes.empty()) stream.received.pop_front();
  Descriptors::current().note_change();
  return size;
}

Result<size_t> write_stream(const Description& stream, Bytes from) {
  const auto peer = stream.peer.lock();
  if (!peer) return Errno{EPIPE};
  if (from.empty()) return size_t{0};
  if ((stream.events() & POLLOUT) == 0) return Errno{EAGAIN};
  from = from.first(std::min(from.size(), Description::kCapacity - peer->bytes_waiting()));
  deliver(*peer, {{from.begin(), from.end()}});
  return from.size();
}

}  // namespace

Result<size_t> read(int fd, MutableBytes into) {
  if (at(fd).is_paired) return read_stream(at(fd), into);
  const size_t size = TRY(read_at(fd, into, at(fd).offset));
  at(fd).offset += size;
  return size;
}

Result<size_t> write(int fd, Bytes from) {
  if (at(fd).is_paired) return write_stream(at(fd), from);
  const size_t size = TRY(write_at(fd, from, at(fd).offset));
  at(fd).offset += size;
  return size;
}

Result<size_t> read_at(int fd, MutableBytes into, uint64_t offset) {
  if (offset > INT64_MAX) return Errno{EINVAL};
  if (!Descriptors::current().take_copy(into.size() / 16)) return Errno{EIO};
  return TRY(file_for(fd, Use::kRead))->read(offset, into);
}

Result<size_t> write_at(int fd, Bytes from, uint64_t offset) {
  return TRY(file_for(fd, Use::kWrite))->write(offset, from);
}

Result<size_t> append(int fd, Bytes from) {
  at(fd).offset = at(fd).file->size();
  return write(fd, from);
}

Result<uint64_t> seek(int fd, int64_t offset, int whence) {
  const fuzz::HostFile& file = *TRY(file_for(fd, Use::kRead));
  auto target = static_cast<uint64_t>(offset);
  if (whence == SEEK_DATA || whence == SEEK_HOLE) {
    const uint64_t data = file.pages.find_data(target).value_or(file.size());
    if ((whence == SEEK_DATA ? data : target) >= file.size()) return Errno{ENXIO};
    target = whence == SEEK_DATA ? data : std::min(file.pages.find_hole(target), file.size());
  } else if (whence == SEEK_CUR || whence == SEEK_END) {
    target += whence == SEEK_CUR ? at(fd).offset : file.size();
  } else if (whence != SEEK_SET) {
    return Errno{EINVAL};
  }
  if (target > INT64_MAX) return Errno{EINVAL};
  return at(fd).offset = target;
}

Result<struct stat> status(int fd) { return at(fd).file->current_status(); }

Result<void> truncate(int fd, uint64_t size) {
  return TRY(file_for(fd, Use::kWrite))->resize(size);
}

Result<void> allocate(int fd, int mode, uint64_t offset, uint64_t size) {
  return TRY(file_for(fd, Use::kWrite))->allocate(mode, offset, size);
}

Result<void> sync(int fd) {
  TRY(file_for(fd, Use::kRead));
  return {};
}

Result<size_t> bytes_waiting(int fd) { return at(fd).bytes_waiting(); }

Result<uint32_t> poll(int fd, uint32_t events, int milliseconds) {
  const uint32_t ready = at(fd).events() & (events | POLLHUP | POLLERR);
  // The other processes answer at once, so such a wait would be for ever.
  CHECK(ready != 0 || milliseconds == 0);
  return ready;
}

Result<void> stop_blocking(int /*fd*/) { return {}; }

void close(int fd) { Descriptors::current().close(fd); }

Result<void> send_packet(int socket, Bytes head, Bytes body, std::span<const int> fds) {
  const auto peer = at(socket).peer.lock();
  if (!peer) return Errno{EPIPE};
  if (peer->can_fill && (at(socket).events() & POLLOUT) == 0) return Errno{EAGAIN};
  Description::Packet packet{std::vector<std::byte>(head.size() + body.size())};
  copy_bytes(MutableBytes(packet.bytes).subspan(copy_bytes(packet.bytes, head)), body);
  for (const int fd : fds) packet.enclosed.push_back(Descriptors::current().share(fd));
  deliver(*peer, std::move(packet));
  return {};
}

Result<Packet> receive_packet(int socket, MutableBytes head, MutableBytes body, size_t max_fds) {
  Description& own = at(socket);
  if (own.received.empty()) return own.peer.expired() ? Result<Packet>(Packet{}) : Errno{EAGAIN};
  Description::Packet sent = std::move(own.received.front());
  own.received.pop_front();

  Packet packet{copy_bytes(head, sent.bytes)};
  packet.size += copy_bytes(body, Bytes(sent.bytes).subspan(packet.size));
  packet.is_cut = packet.size < sent.bytes.size();
  if (!sent.enclosed.empty() && Descriptors::current().host().is_failure_due()) max_fds = 0;
  packet.lost_fds = sent.enclosed.size() > max_fds;
  if (packet.lost_fds) sent.enclosed.resize(max_fds);
  for (const auto& each : sent.enclosed) packet.fds.push_back(Descriptors::current().add(each));
  return packet;
}

Result<std::pair<UniqueFd, UniqueFd>> create_packet_pair(int /*flags*/) {
  return Descriptors::current().create_pair(S_IFSOCK);
}

Result<UniqueFd> create_memory_file(uint64_t size) {
  if (Descriptors::current().host().is_failure_due()) return Errno{EMFILE};
  const auto file = fuzz::HostFile::create(S_IFREG | 0777);
  TRY(file->resize(size));
  return Descriptors::current().open(file, true);
}

void release_free_heap() {}

}  // namespace cordon::host
