// Reads one argument out of the guest's memory, by its description.
//
// No type refers to itself, so the descriptions bound the depth. Every value, and so every read,
// is paid for from a budget, which bounds the rest and the length of the line.
#pragma once

#include <span>

#include "platform/base/bytes.h"
#include "platform/base/function_ref.h"
#include "sentry/describe/catalog.h"
#include "sentry/trace/record.h"

namespace cordon::trace {

// Copies from the guest, and says how much it could.
using Reader = FunctionRef<size_t(uint64_t address, MutableBytes into)>;

// How much a pointer points to.
struct Length {
  uint64_t bytes = 0;
  bool is_written_back = false;  // If not, the call's result says how much of an output is filled.
};

// What the neighbours of fields[index] say of it. `numbers` has the value of each that is an
// integer.
std::optional<Length> length_among(std::span<const describe::Field> fields,
                                   std::span<const uint64_t> numbers, size_t index);

// For one argument at one moment. It borrows `read`, so it must not outlive the caller's call.
class Decoder {
 public:
  // About how many characters the argument may take, in either form.
  static constexpr size_t kBudget = 8192;

  // `result` is absent before the call, when outputs are not followed.
  Decoder(const describe::Catalog& catalog, Reader read, std::optional<uint64_t> result)
      : catalog_(catalog),
        read_(read),
        is_after_(result.has_value()),
        unclaimed_(result.value_or(0)) {}

  Value follow(const describe::Type& pointer, uint64_t address, std::optional<Length> length);
  Value follow_bit_set(uint64_t address, uint64_t bit_count);
  Value decode(const describe::Type& type, Bytes bytes, bool is_written_back = false);

 private:
  std::vector<std::byte> fetch(uint64_t address, size_t size, bool ends_at_nul);
  Value decode_array(const describe::Type& type, Bytes bytes, bool is_written_back);
  Value decode_struct(const describe::Type& type, Bytes bytes, bool is_written_back);
  Value pay_for(Value value);
  void spend(size_t cost) { budget_ -= std::min(cost, budget_); }

  const describe::Catalog& catalog_;
  Reader read_;
  bool is_after_;
  uint64_t unclaimed_;  // Of the bytes that the call gave, those that no buffer has shown yet.
  size_t budget_ = kBudget;
};

}  // namespace cordon::trace
