#pragma once

#include "platform/base/bytes.h"
#include "platform/base/duration.h"
#include "platform/base/result.h"
#include "tools/cordon/cli/output_file.h"

namespace cordon::cli {

// A file of bare IP packets, in the format of pcap-savefile(5).
class PcapFile {
 public:
  // Writes the header. `file` must outlast this.
  explicit PcapFile(OutputFile& file);

  // `message` is the sentry's (control::AttachCapture), and may hold anything. Its time is kept
  // between that of the packet before it and `now`. EBADMSG, or what OutputFile::write gave.
  Result<void> add(Bytes message, Duration now);

 private:
  OutputFile& file_;
  Duration latest_;
};

}  // namespace cordon::cli
