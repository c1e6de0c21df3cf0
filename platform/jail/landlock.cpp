#include "platform/jail/landlock.h"

#include <sys/syscall.h>
#include <unistd.h>

#include <cstdint>

#include "platform/base/host_io.h"

namespace cordon::jail {
namespace {

// The interface is spelled out here because the system's headers may be older than its kernel.
enum FileRight : uint64_t {
  kWriteFile = 1 << 1,
  kReadFile = 1 << 2,
  kReadDirectory = 1 << 3,
  kRemoveDirectory = 1 << 4,
  kRemoveFile = 1 << 5,
  kMakeDirectory = 1 << 7,
  kMakeRegular = 1 << 8,
  kMakeSocket = 1 << 9,
  kMakeFifo = 1 << 10,
  kMakeSymlink = 1 << 12,
  kRefer = 1 << 13,
  kTruncate = 1 << 14,
  kControlDevice = 1 << 15,
};
constexpr uint64_t kRightsOfVersion1 = (1 << 13) - 1;
constexpr uint64_t kBindTcp = 1 << 0;
constexpr uint64_t kConnectTcp = 1 << 1;
constexpr uint64_t kAbstractSocketsAndSignals = 0b11;

constexpr uint32_t kAskForVersion = 1;
constexpr int kPathBeneathRule = 1;

// An older kernel accepts the fields that it does not know, as long as they are zero.
struct RulesetAttributes {
  uint64_t handled_files;
  uint64_t handled_network;
  uint64_t scoped;
};

struct [[gnu::packed]] PathBeneath {
  uint64_t allowed;
  int32_t fd;
};

RulesetAttributes everything_in(int abi) {
  const auto since = [abi](int version, uint64_t bits) { return abi >= version ? bits : 0; };
  return {kRightsOfVersion1 | since(2, kRefer) | since(3, kTruncate) | since(5, kControlDevice),
          since(4, kBindTcp | kConnectTcp), since(6, kAbstractSocketsAndSignals)};
}

uint64_t rights_for(Access access, bool directory) {
  uint64_t rights = directory ? kReadFile | kReadDirectory : kReadFile;
  if (access == Access::kRead) return rights;
  rights |= kWriteFile | kTruncate;
  if (!directory) return rights;
  return rights | kRemoveDirectory | kRemoveFile | kMakeDirectory | kMakeRegular | kMakeSocket |
         kMakeFifo | kMakeSymlink | kRefer;
}

}  // namespace

Result<int> landlock_abi() {
  const int64_t version = syscall(SYS_landlock_create_ruleset, nullptr, 0, kAskForVersion);
  if (version < 0) return Errno::last();
  return static_cast<int>(version);
}

Result<Ruleset> Ruleset::create(Network network) {
  RulesetAttributes attributes = everything_in(TRY(landlock_abi()));
  if (network == Network::kHost) attributes.handled_network &= ~kConnectTcp;
  UniqueFd fd(
      static_cast<int>(syscall(SYS_landlock_create_ruleset, &attributes, sizeof attributes, 0)));
  if (!fd.valid()) return Errno::last();
  return Ruleset(std::move(fd), attributes.handled_files);
}

bool Ruleset::can_allow_moves() const { return (handled_ & kRefer) != 0; }

Result<void> Ruleset::allow(int fd, Access access) {
  const bool directory = S_ISDIR(TRY(host::status(fd)).st_mode);
  const PathBeneath rule{rights_for(access, directory) & handled_, fd};
  if (syscall(SYS_landlock_add_rule, fd_.get(), kPathBeneathRule, &rule, 0) != 0) {
    return Errno::last();
  }
  return {};
}

Result<void> Ruleset::enforce() const {
  if (syscall(SYS_landlock_restrict_self, fd_.get(), 0) != 0) return Errno::last();
  return {};
}

}  // namespace cordon::jail
