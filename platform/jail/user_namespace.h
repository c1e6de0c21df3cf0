// The user namespace of a container whose ids are not the host's.
#pragma once

#include <string>

#include "platform/base/result.h"
#include "platform/base/unique_fd.h"
#include "platform/base/wire.h"

namespace cordon::jail {

struct UserNamespace {
  std::string path;     // Of one that exists. If empty, it is made from these,
  std::string uid_map;  // which are as /proc takes them.
  std::string gid_map;
  WIRE_FIELDS(path, uid_map, gid_map);
};

// Mapping ids other than one's own takes CAP_SETUID and CAP_SETGID.
Outcome<UniqueFd> open_user_namespace(const UserNamespace& description);

// Makes this process, which has one thread, root of a new one that holds only its own ids.
Outcome<void> enter_own_user_namespace();

}  // namespace cordon::jail
