#include "tools/cordon/cli/pcap_file.h"

#include <algorithm>

#include "platform/base/cursor.h"
#include "sentry/control/network_protocol.h"

namespace cordon::cli {
namespace {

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

}  // namespace

PcapFile::PcapFile(OutputFile& file) : file_(file) {
  const FileHeader header;
  ignore(file_.write(bytes_of(header)));  // The file remembers a failure.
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
  const Bytes front = bytes_of(header);
  std::vector<std::byte> record(front.begin(), front.end());
  record.insert(record.end(), packet.begin(), packet.end());
  return file_.write(record);
}

}  // namespace cordon::cli
