// The parts of /sys, for the tables that put them together.
#pragma once

#include "sentry/fs/synthetic/tree.h"

namespace cordon::sentry::sys {

// The directories /sys/class/net and /sys/devices/virtual/net.
extern const synthetic::Directory kNetClass;
extern const synthetic::Directory kNetDevices;

constexpr synthetic::Entry folder(std::string_view name, const synthetic::Directory& contents) {
  return synthetic::directory(name, contents, 0755);
}

}  // namespace cordon::sentry::sys
