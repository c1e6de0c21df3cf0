// The directory in which a server keeps what outlives it. Format 1:
//
//   keys/NAME                    A Key, as JSON.
//   sandboxes/ID/sandbox.json    A Record, if the sandbox is to outlive the server.
//   sandboxes/ID/reserve         Room for that, in case the disk fills. It may be missing.
//   sandboxes/ID/trees/NAME/     Its changes to one tree: see sentry/fs/overlay/format.h.
//                                NAME is the first 16 hex digits of the SHA-256 of the tree's path.
//
// Each JSON file says its "format". A server holds a lock on sandboxes/.
#pragma once

#include "platform/base/unique_fd.h"
#include "tools/cordon/oci/json/json.h"

namespace cordon::serve {

inline constexpr uint64_t kStateFormat = 1;

// Makes `part` in `state`, for its owner alone, with any parents. Refuses one that others could
// write to.
Outcome<UniqueFd> open_state(const std::string& state, const std::string& part);

// Nothing if there is no such file. `path` is for messages.
Outcome<std::optional<oci::Field>> read_state_file(int directory, const std::string& name,
                                                   const std::string& path);
// In one step, and to the disk. EEXIST if there is one, unless it `replaces`.
Result<void> write_state_file(int directory, const std::string& name, oci::Json document,
                              bool replaces);

// Enough bytes that it cannot be guessed, since it is all that guards a public port.
std::string make_sandbox_id();
bool is_sandbox_id(std::string_view text);

// `path` is a sandbox's own directory.
inline constexpr const char* kRecordName = "sandbox.json";
inline std::string trees_of(const std::string& path) { return path + "/trees"; }
Result<void> make_sandbox_directory(const std::string& path);
Result<void> write_record(const std::string& path, const oci::Json& record);
Result<void> remove_sandbox_directory(const std::string& path);

}  // namespace cordon::serve
