#pragma once

#include <string>

#include "platform/base/bytes.h"
#include "platform/base/duration.h"
#include "platform/base/result.h"
#include "platform/base/unique_fd.h"

namespace cordon::cli {

// A file of bare IP packets, in the format of pcap-savefile(5).
class PcapFile {
 public:
  // Replaces a regular file, or writes to a pipe that has a reader. It never grows past `limit`.
  static Outcome<PcapFile> create(const std::string& path, uint64_t limit);

  // `message` is the sentry's (control::AttachCapture), and may hold anything. Its time is kept
  // between that of the packet before it and `now`. EBADMSG; ERANGE if it would pass the limit; or
  // what writing gave. After any of them a regular file still ends with a whole packet.
  Result<void> add(Bytes message, Duration now);

 private:
  PcapFile(UniqueFd file, uint64_t limit) : file_(std::move(file)), limit_(limit) {}

  Result<void> write(Bytes header, Bytes packet);

  UniqueFd file_;
  uint64_t limit_;
  uint64_t size_ = 0;
  Duration latest_;
};

}  // namespace cordon::cli
