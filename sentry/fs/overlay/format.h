// How an overlay keeps its differences in another file system. Users keep layers on disk in this
// form, so a change to it needs a new version of their format (tools/cordon/layer/layer.h).
//
// The upper tree mirrors the guest's, and most files in it are simply themselves. The rest is said
// with directories, regular files and symbolic links, which every file system has:
//
//   NAME -> cordon:whiteout   The lower file of this name is gone.
//   NAME -> cordon:KEY        A stub for a file that needs a Record. Its hard links are the stub's.
//   .cordon/record            This directory's Record. Without one, it is merged with the lower
//                             directory of the same name in its parent. The root gets one before
//                             anything else, unless there is no lower layer.
//   .cordon/entry             What the guest calls ".cordon".
//   /.cordon/files/KEY        A stub's Record.
//   /.cordon/files/KEY.body   Its contents, unless they are still in the lower layer.
//   /.cordon/work/            Drafts, which a rename puts in place once they are complete.
//
// Whatever describes a file travels with its name, so a rename of one is a rename in the upper.
#pragma once

#include "platform/base/arithmetic.h"
#include "platform/base/wire.h"
#include "sentry/abi/time.h"
#include "sentry/abi/types.h"
#include "sentry/vfs/file_type.h"

namespace cordon::sentry::overlay {

inline constexpr std::string_view kReserved = ".cordon";
inline constexpr std::string_view kRecord = "record";
inline constexpr std::string_view kEscaped = "entry";
inline constexpr std::string_view kFiles = "files";
inline constexpr std::string_view kWork = "work";
inline constexpr std::string_view kMarker = "cordon:";
inline constexpr std::string_view kWhiteout = "cordon:whiteout";
inline constexpr size_t kKeySize = 32;
inline constexpr uint64_t kMaxRecordSize = 64 * kKiB;
// What a layer that no overlay would have written gives.
inline constexpr Errno kDamaged{EUCLEAN};

inline bool is_key(std::string_view text) {
  return text.size() == kKeySize && text.find_first_not_of("0123456789abcdef") == text.npos;
}

inline std::string body_name(const std::string& key) { return key + ".body"; }

// What the upper file does not say about a file. It overrides what that does say.
struct Record {
  FileType type = FileType::kRegular;
  uint32_t permissions = 0;
  Uid uid = 0;
  Gid gid = 0;
  uint64_t represented_device = 0;
  // These count only while the file has no body.
  Timespec accessed;
  Timespec modified;
  Timespec changed;
  // The path in the lower layer of a regular file's data, or of the directory that this one is
  // merged with. A directory with none is opaque.
  std::optional<std::string> origin;

  WIRE_FIELDS(type, permissions, uid, gid, represented_device, accessed, modified, changed, origin);

  static Result<Record> decode(Bytes bytes) {
    auto record = wire::decode<Record>(bytes);
    if (!record.ok() || record->permissions > 07777) return kDamaged;
    return record;
  }
};

}  // namespace cordon::sentry::overlay
