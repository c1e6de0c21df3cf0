#pragma once

#include <memory>
#include <thread>

#include "platform/base/channel.h"
#include "tools/cordon/cli/pcap_file.h"
#include "tools/cordon/sandbox/sandbox.h"

namespace cordon::cli {

// For --pcap. The sentry waits for each packet to be taken, so a thread of its own takes them,
// whatever the main one is waiting for.
class Capture {
 public:
  // Null if `file` is, which must outlast it. Call it before any guest code runs.
  static Outcome<std::unique_ptr<Capture>> start(OutputFile* file, sandbox::Sandbox& sandbox);

  Capture(OutputFile& file, Channel channel);
  ~Capture() { stop(); }

  // Once the sandbox has ended. Gives `status`, or else why the file is incomplete.
  Outcome<int> finish(Outcome<int> status);

 private:
  Result<void> record();
  void stop();

  OutputFile& file_;
  PcapFile packets_;
  Channel channel_;
  Result<void> result_;  // The thread's, until it has been joined.
  std::thread thread_;
};

}  // namespace cordon::cli
