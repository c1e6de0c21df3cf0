#include "tools/cordon/cli/pcap_file.h"

#include <fcntl.h>
#include <poll.h>

#include <algorithm>

#include <fmt/core.h>

#include "platform/base/cursor.h"
#include "platform/base/host_io.h"
#include "sentry/control/network_protocol.h"
#include "tools/cordon/text/text.h"

namespace cordon::cli {
namespace {

// The sandbox waits too while a pipe is full.
constexpr int kPatienceMilliseconds = 10'000;

struct FileHeader {
  uint32_t magic = 0xa1b2c3d4;  // Times are in microseconds.
  uint16_t major_version = 2;
  uint16_t minor_version = 4;
  std::array<uint32_t, 2> reserved{};
  uint32_t largest_packet = UINT16_MAX;
  uint32_t link_type = 101;  // LINKTYPE_RAW.
};

struct PacketHeader {
  uint32_t seconds = 0;
  uint32_t microseconds = 0;
  uint32_t recorded_size = 0;
  uint32_t size = 0;
};

bool is_one_ip_packet(Bytes packet) {
  Cursor in(packet);
  const int version = in.u16() >> 12;
  const size_t length4 = in.u16();
  const size_t length6 = 40 + size_t{in.u16()};
  if (version == 4) return packet.size() == length4 && length4 >= 20;
  return version == 6 && packet.size() == length6 && length6 <= UINT16_MAX;
}

Result<void> write_all(int file, Bytes bytes) {
  while (!bytes.empty()) {
    const Result<size_t> written = host::write(file, bytes);
    if (!written.failed_with(EAGAIN)) {
      bytes = bytes.subspan(TRY(Result<size_t>(written)));
    } else if (TRY(host::poll(file, POLLOUT, kPatienceMilliseconds)) == 0) {
      return Errno{ETIMEDOUT};
    }
  }
  return {};
}

}  // namespace

Outcome<PcapFile> PcapFile::create(const std::string& path, uint64_t limit) {
  const std::string what = fmt::format("--pcap '{}'", path);
  // An earlier guest may have left a link or a FIFO there. /dev/fd/N is a link too.
  const int follow = is_kernel_tree(path) ? 0 : O_NOFOLLOW;
  const int flags = O_WRONLY | O_CREAT | O_TRUNC | O_NONBLOCK | O_NOCTTY | O_CLOEXEC;
  UniqueFd file(::open(path.c_str(), flags | follow, S_IRUSR | S_IWUSR));
  if (!file.valid()) {
    const Errno error = Errno::last();
    if (error == ENXIO) return Failure{what + ": nothing reads it; start the reader first"};
    return failure(what, error);
  }
  // A terminal would obey the guest's bytes.
  const mode_t mode = TRY(host::status(file.get()).context(what)).st_mode;
  if (!S_ISREG(mode) && !S_ISFIFO(mode)) return Failure{what + ": name a regular file or a pipe"};
  PcapFile made(std::move(file), limit);
  const FileHeader header;
  TRY(made.write(bytes_of(header), {}).context(what));
  return made;
}

Result<void> PcapFile::add(Bytes message, Duration now) {
  const auto stamp = load<control::AttachCapture::Stamp>(message);
  if (!stamp) return Errno{EBADMSG};
  const Bytes packet = message.subspan(sizeof *stamp);
  if (!is_one_ip_packet(packet)) return Errno{EBADMSG};
  latest_ = std::max(latest_, std::min(Duration::nanoseconds(*stamp), now));
  const auto size = static_cast<uint32_t>(packet.size());
  const PacketHeader header{static_cast<uint32_t>(latest_.in_seconds()),
                            static_cast<uint32_t>(latest_.subsecond_nanoseconds() / 1000), size,
                            size};
  return write(bytes_of(header), packet);
}

Result<void> PcapFile::write(Bytes header, Bytes packet) {
  std::vector<std::byte> record(header.begin(), header.end());
  record.insert(record.end(), packet.begin(), packet.end());
  if (record.size() > limit_ - size_) return Errno{ERANGE};
  const Result<void> written = write_all(file_.get(), record);
  if (written.ok()) {
    size_ += record.size();
  } else {
    ignore(host::truncate(file_.get(), size_));  // A pipe cannot be.
  }
  return written;
}

}  // namespace cordon::cli
