#pragma once

#include <functional>
#include <map>

#include "sentry/vfs/file.h"

namespace cordon::sentry {

// The character devices of one kernel: `kernel.subsystem<DeviceRegistry>()`. Numbers are as makedev
// gives them. There are no block devices.
class DeviceRegistry {
 public:
  // Gets the path of the node, whose permissions have been checked, and open's flags.
  using Opener = std::function<Result<FileRef>(Task&, const Path&, uint32_t flags)>;

  // Replaces any device of that number.
  void add(uint64_t number, Opener opener) { openers_[number] = std::move(opener); }
  void remove(uint64_t number) { openers_.erase(number); }

  // ENXIO if there is no such device.
  Result<FileRef> open(Task& task, uint64_t number, const Path& path, uint32_t flags) const {
    const auto found = openers_.find(number);
    if (found == openers_.end()) return Errno{ENXIO};
    const Opener opener = found->second;  // The device may be removed while it waits.
    return opener(task, path, flags);
  }

 private:
  std::map<uint64_t, Opener> openers_;
};

}  // namespace cordon::sentry
