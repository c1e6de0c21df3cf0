// The files and limits that every program starts with. It runs as root, in /tmp.
//
//   /       copy-on-write over a host tree, which has /bin/guest and /cow
//   /rw     a host tree that is shared, and /ro one that is read-only
//   /kept   copy-on-write, with the changes stored on the host as --layer stores them
//   /tmp    a tmpfs, which starts empty
//
// and /dev, /proc and /sys. Descriptors 0 and 1 are pipes, and 2 is a file.
#pragma once

#include <sys/stat.h>

#include <array>
#include <cstdint>
#include <string_view>

#include "platform/base/arithmetic.h"

namespace cordon::program {

struct SampleFile {
  std::string_view path;
  uint32_t mode;
  std::string_view text;  // Or a link's target.
  uint32_t repeats = 1;
};

// Small, so that a short program can reach them.
inline constexpr uint64_t kHeapLimit = 8 * kMiB;
inline constexpr uint64_t kDiskLimit = 4 * kMiB;
inline constexpr uint32_t kTaskLimit = 12;

// The program that makes a program's calls.
inline constexpr std::string_view kGuestPath = "/bin/guest";

// What /cow, /rw, /ro and /kept each hold. All of it is root's.
inline constexpr std::array<SampleFile, 9> kSampleFiles{{
    {"a", S_IFREG | 0644, "hello\n"},
    {"big", S_IFREG | 0666, "0123456789abcdef", 600},
    {"d", S_IFDIR | 0755},
    {"d/a", S_IFREG | 0600, "inner\n"},
    {"d/d", S_IFDIR | 01777},
    {"fifo", S_IFIFO | 0666},
    {"link", S_IFLNK | 0777, "d/a"},
    {"loop", S_IFLNK | 0777, "loop"},
    {"script", S_IFREG | 0755, "#!/bin/guest argument\n"},
}};

}  // namespace cordon::program
