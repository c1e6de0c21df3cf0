// The values that need no more of the guest's memory than their own bytes.
#pragma once

#include "platform/base/bytes.h"
#include "sentry/describe/catalog.h"
#include "sentry/trace/record.h"

namespace cordon::trace {

inline constexpr size_t kMaxElements = 64;
inline constexpr size_t kMaxData = 256;

// From as many of its bytes as there are.
uint64_t load_integer(const describe::Type& type, Bytes bytes);

Value decode_integer(const describe::Catalog& catalog, const describe::Type& type, uint64_t number);
Value decode_text(const describe::Type& type, Bytes bytes);
Value decode_bit_set(Bytes bytes, uint64_t bit_count);
// For a pointer that is not followed.
Value decode_address(uint64_t address);

}  // namespace cordon::trace
