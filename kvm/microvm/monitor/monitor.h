// The only part of a microVM that is outside it. It holds the sentry in one of a platform's address
// spaces, and serves the calls in protocol/calls.h, every one of which it takes for hostile.
#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "kvm/microvm/protocol/calls.h"
#include "platform/jail/seccomp.h"
#include "platform/platform.h"

namespace cordon::microvm {

// For a process that holds a monitor and a KVM platform. Placeholder 0 is its own id.
extern const jail::Program kMonitorFilter;

// How many of each the VM may have at once.
struct Limits {
  uint32_t handles = kMaxHandles;
  uint32_t threads = kMaxThreads;
  uint32_t spaces = kMaxSpaces;
  uint32_t contexts = kMaxContexts;
  uint32_t buffered = kMaxBuffered;  // Bytes.
};

class Monitor {
 public:
  // What protocol/boot.h describes.
  struct Payload {
    UniqueFd program;             // A static PIE, open for reading.
    std::string_view name;        // Its argv[0].
    Bytes shim;                   // May be empty.
    std::vector<UniqueFd> files;  // They become the handles from kFirstFile on.
  };

  // Loads the payload into `space`, an empty one of the platform's, and runs none of it. Call this
  // before installing the filter, with SIGPIPE and SIGXFSZ blocked, and with malloc held to one
  // arena, since for more it would read /sys.
  static Outcome<std::unique_ptr<Monitor>> create(platform::Platform& platform,
                                                  platform::Host& host,
                                                  std::unique_ptr<platform::AddressSpace> space,
                                                  Payload payload, Limits limits = {});

  // The same for a process that `jail::Role::start` has made, and on its only thread: enters a
  // cell, makes a VM of `device`, which is /dev/kvm, loads the payload, and installs the filter.
  static Outcome<std::unique_ptr<Monitor>> create_jailed(UniqueFd device, Payload payload,
                                                         Limits limits = {});

  virtual ~Monitor() = default;

  // Runs the program's first thread on this one. Ends the process when the program exits, with its
  // status, or when it faults, with a line on stderr and 128 plus the signal. Never returns.
  virtual void run() = 0;
};

}  // namespace cordon::microvm
