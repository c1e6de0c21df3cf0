// Holds a change to an address space to the preconditions in platform.h.
#pragma once

#include "kvm/microvm/monitor/handle_table.h"
#include "kvm/microvm/protocol/arguments.h"

namespace cordon::microvm {

// Whether `range` is one or more whole pages of `guest`.
bool is_page_range(Range range, Range guest);

Result<platform::Change> decode_change(const Change& change, Range guest,
                                       const HandleTable& handles);

// Whether the sentry may do this to itself. It gets no code but what was loaded, and shares no page
// with a guest.
bool is_plain_memory(const Change& change);

}  // namespace cordon::microvm
