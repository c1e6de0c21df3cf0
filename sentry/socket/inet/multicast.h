// No interface carries multicast, so no group can be joined.
#pragma once

#include "sentry/mm/cursor.h"

namespace cordon::sentry {

// Fails as Linux does where it finds no interface for the group, if the option is one that joins,
// leaves or filters a group.
Result<void> refuse_membership(int32_t level, int32_t name, const Source& value, bool is_stream);

}  // namespace cordon::sentry
