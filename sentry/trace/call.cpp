#include "sentry/trace/call.h"

#include <algorithm>
#include <cstring>

#include <fmt/core.h>

#include "sentry/kernel/blocking.h"
#include "sentry/trace/scalars.h"

namespace cordon::trace {
namespace {

using describe::Field;
using describe::Type;
using Direction = Type::Direction;
using Role = Type::Role;

// Whether `test` holds for `type`, or for anything in it or that it points to.
bool has_any(const Type& type, FunctionRef<bool(const Type&)> test) {
  return test(type) || (type.inner != nullptr && has_any(*type.inner, test)) ||
         std::any_of(type.fields.begin(), type.fields.end(),
                     [&](const Field& field) { return has_any(*field.type, test); });
}

bool has_pointer(const Type& type, Direction direction) {
  return has_any(type, [&](const Type& part) { return part.direction == direction; });
}

bool result_counts_elements(const Type& pointer) {
  return pointer.inner->kind == Type::Kind::kArray && pointer.inner->inner->size != 0 &&
         (pointer.direction == Direction::kOut ||
          has_any(pointer, [](const Type& part) { return part.role == Role::kTransferred; }));
}

bool is_interruption(Errno error) {
  return error.code >= sentry::kInterrupted.code && error.code <= sentry::kResumeLater.code;
}

bool was_written(const Field& parameter, const Result<uint64_t>& result) {
  switch (parameter.use) {
    case Field::Use::kAlways: return result.ok();
    case Field::Use::kIfPositive: return result.value_or(0) != 0;
    // A sleep until a time is simply restarted.
    case Field::Use::kIfInterrupted: return !result.ok() && result.error() == sentry::kResumeLater;
    default: return false;
  }
}

}  // namespace

TracedCall::TracedCall(const describe::Catalog& catalog, int32_t number,
                       const sentry::SyscallArguments& registers, Reader read)
    : catalog_(catalog), numbers_(registers) {
  const describe::Call* call = catalog.find_call(number);
  record.number = number;
  record.call = call != nullptr ? call->name : fmt::format("syscall_{}", number);
  if (call == nullptr || !call->is_implemented) {
    for (const uint64_t bits : registers) {
      Value value = decode_integer(catalog, *catalog.find_type("x64"), bits);
      value.name = fmt::format("arg{}", record.arguments.size() + 1);
      record.arguments.push_back({std::move(value)});
    }
    return;
  }
  describe::Call::Arguments known;
  std::copy(registers.begin(), registers.end(), known.begin());
  signature_ = &call->signature_for(known);
  const std::vector<Field>& parameters = signature_->parameters;
  for (size_t index = 0; index < parameters.size(); ++index) {
    numbers_[index] = parameters[index].type->narrow(registers[index]);
  }
  for (size_t index = 0; index < parameters.size(); ++index) {
    if (parameters[index].use == Field::Use::kNever) continue;
    record.arguments.push_back({decode(index, read, std::nullopt)});
  }
}

void TracedCall::finish(const Result<uint64_t>& result, Reader read) {
  if (result.ok()) {
    const Type& type = signature_ != nullptr ? *signature_->result : *catalog_.find_type("i64");
    const Value value = decode_integer(catalog_, type, type.narrow(*result));
    record.ending = Record::Ending::kReturned;
    record.result = static_cast<int64_t>(*result);
    record.spelled = value.text.empty() ? std::to_string(record.result) : value.text;
  } else if (is_interruption(result.error())) {
    record.ending = Record::Ending::kInterrupted;
  } else {
    const char* name = strerrorname_np(result.error().code);
    record.ending = Record::Ending::kFailed;
    record.spelled = name != nullptr ? name : fmt::format("E{}", result.error().code);
  }
  if (signature_ != nullptr) add_outputs(result, read);
}

void TracedCall::add_outputs(const Result<uint64_t>& result, Reader read) {
  size_t shown = 0;
  for (size_t index = 0; index < signature_->parameters.size(); ++index) {
    const Field& parameter = signature_->parameters[index];
    if (parameter.use == Field::Use::kNever) continue;
    Argument& argument = record.arguments[shown++];
    if (numbers_[index] == 0 || !was_written(parameter, result)) continue;
    argument.is_only_output = has_pointer(*parameter.type, Direction::kOut);
    if (argument.is_only_output || has_pointer(*parameter.type, Direction::kInOut)) {
      argument.after = decode(index, read, result.value_or(0));
    }
  }
}

Value TracedCall::decode(size_t index, Reader read, std::optional<uint64_t> result) {
  const std::vector<Field>& parameters = signature_->parameters;
  const Type& type = *parameters[index].type;
  const uint64_t number = numbers_[index];
  Decoder decoder(catalog_, read, result);
  Value value;
  if (type.kind != Type::Kind::kPointer) {
    value = decode_integer(catalog_, type, number);
  } else if (parameters[index].use == Field::Use::kAddressOnly) {
    value = decode_address(number);
  } else if (type.inner->role == Role::kBitSet && parameters[0].type->role == Role::kBitCount) {
    value = decoder.follow_bit_set(number, numbers_[0]);
  } else {
    value = decoder.follow(type, number, length_of(index, read, result));
  }
  value.name = parameters[index].name;
  return value;
}

std::optional<Length> TracedCall::length_of(size_t index, Reader read,
                                            std::optional<uint64_t> result) {
  const std::vector<Field>& parameters = signature_->parameters;
  const Type* next = index + 1 < parameters.size() ? parameters[index + 1].type->inner : nullptr;
  if (next != nullptr && next->role == Role::kRoom) {
    uint32_t room = 0;
    if (read(numbers_[index + 1], mutable_bytes_of(room)) != sizeof room) room = 0;
    room_ = std::min<uint64_t>(room, room_.value_or(room));
    return Length{*room_, true};
  }
  const Type& pointer = *parameters[index].type;
  auto length = length_among(parameters, std::span(numbers_).first(parameters.size()), index);
  if (length && result && result_counts_elements(pointer)) {
    const size_t size = pointer.inner->inner->size;
    length->bytes = std::min(length->bytes / size, *result) * size;
  }
  return length;
}

}  // namespace cordon::trace
