#include "tools/fuzz/program/script.h"

#include <algorithm>

#include <fmt/core.h>

#include "platform/base/bytes.h"

namespace cordon::program {
namespace {

using describe::Field;
using describe::Type;
using Kind = Value::Kind;

uint64_t size_of(const Value& value);

uint64_t size_in(const Value& value, const Type* place) {
  if (place == nullptr) {
    return align_up(size_of(value), value.kind == Kind::kStruct ? value.type->alignment : 1);
  }
  if (place->size != 0) return place->size;
  return size_of(value) + (place->meaning == Type::Meaning::kString ? 1 : 0);
}

const Type* place_of(const Value& whole, size_t index) {
  return whole.kind == Kind::kStruct ? whole.type->fields[index].type : whole.type;
}

uint64_t size_of(const Value& value) {
  if (value.kind == Kind::kText) return value.text.size() * value.number;
  if (value.kind == Kind::kBuffer) return value.number;
  uint64_t size = 0;
  for (size_t index = 0; index < value.parts.size(); ++index) {
    size += size_in(value.parts[index], place_of(value, index));
  }
  return size;
}

// What `auto` comes to in a place of `type`, among `values` that are of `fields`.
uint64_t measure(const Type& type, std::span<const Field> fields, std::span<const Value> values) {
  for (size_t index = 0; index < std::min(fields.size(), values.size()); ++index) {
    if (fields[index].name != type.subject) continue;
    const Value& subject = values[index];
    if (type.meaning == Type::Meaning::kSize) return size_of(subject);
    if (subject.kind != Kind::kBuffer)
      return subject.kind == Kind::kList ? subject.parts.size() : 1;
    const Type* element = fields[index].type->inner->inner;
    return subject.number / std::max<size_t>(element != nullptr ? element->size : 1, 1);
  }
  return 0;
}

class Layout {
 public:
  Outcome<Step> add(const Call& call) {
    step_ = {.number = call.call->number,
             .task = call.task ? tasks_[*call.task] : 0,
             .data_address = next_data_,
             .result = call.result,
             .meddling = call.meddling};
    if (starts_task(step_.number)) {
      if (++last_task_ == kMaxTasks) {
        return Failure{fmt::format("a program starts at most {} tasks", kMaxTasks - 1)};
      }
      step_.new_task = last_task_;
      if (call.result) tasks_[*call.result] = last_task_;
    }
    const describe::Signature& signature = call.signature();
    for (size_t index = 0; index < call.arguments.size(); ++index) {
      const Type& type = Call::type_of(signature, index);
      const Value& value = call.arguments[index];
      if (value.kind != Kind::kAuto) {
        step_.arguments[index] = TRY(operand(value, type));
      } else if (!type.subject.empty()) {
        step_.arguments[index] = {measure(type, signature.parameters, call.arguments)};
      } else {
        return Failure{fmt::format("argument {} is not a size, so it cannot be auto", index + 1)};
      }
    }
    return std::move(step_);
  }

 private:
  static Outcome<Address> allocate(Address& next, Range region, uint64_t size) {
    // There is a zero after everything, which ends a string.
    const uint64_t room = align_up(size + 1, 16);
    if (room > region.end - next) {
      return Failure{fmt::format("a program has at most {} MiB of data and {} MiB of buffers",
                                 kData.size() / kMiB, kBuffers.size() / kMiB)};
    }
    return std::exchange(next, next + room);
  }

  Outcome<Operand> operand(const Value& value, const Type& type) {
    if (value.kind == Kind::kVariable) return Operand{value.number, value.variable};
    if (!value.is_memory()) return Operand{value.number};
    const uint64_t size = size_of(value);
    const Address address = TRY(value.kind == Kind::kBuffer ? allocate(next_buffer_, kBuffers, size)
                                                            : allocate(next_data_, kData, size));
    step_.data.resize(next_data_ - step_.data_address);
    if (type.kind == Type::Kind::kPointer && type.direction != Type::Direction::kIn) {
      step_.outputs.push_back({{address, address + size}, type.inner});
    }
    TRY(put_memory(value, address));
    return Operand{address.value};
  }

  void put_bytes(Address address, Bytes bytes) {
    copy_bytes(std::span(step_.data).subspan(address - step_.data_address), bytes);
  }

  void put_integer(Address address, const Type& type, uint64_t number) {
    if (type.is_big_endian) number = __builtin_bswap64(number) >> (64 - 8 * type.size);
    put_bytes(address, bytes_of(number).first(type.size));
  }

  // Each copy doubles what is there.
  void put_text(const Value& value, Address address) {
    const MutableBytes whole =
        MutableBytes(step_.data).subspan(address - step_.data_address, size_of(value));
    for (size_t done = copy_bytes(whole, text_bytes(value.text)); done < whole.size();) {
      done += copy_bytes(whole.subspan(done), whole.first(done));
    }
  }

  Outcome<void> put_memory(const Value& value, Address address) {
    if (value.kind == Kind::kText) put_text(value, address);
    for (size_t index = 0; index < value.parts.size(); ++index) {
      TRY(put_part(value, index, address));
      address = address + size_in(value.parts[index], place_of(value, index));
    }
    return {};
  }

  Outcome<void> put_part(const Value& whole, size_t index, Address address) {
    const Value& part = whole.parts[index];
    const Type* type = place_of(whole, index);
    if (type == nullptr ||
        (type->kind != Type::Kind::kInteger && type->kind != Type::Kind::kPointer)) {
      if (size_of(part) <= size_in(part, type)) return put_memory(part, address);
      return Failure{
          fmt::format("{} holds only {} bytes", whole.type->fields[index].name, type->size)};
    }
    if (part.kind == Kind::kCapture) {
      step_.captures.push_back({address, type, {.variable = part.variable}});
    } else if (part.kind == Kind::kVariable) {
      step_.inputs.push_back({address, type, {part.number, part.variable}});
    } else if (part.kind != Kind::kAuto) {
      put_integer(address, *type, TRY(operand(part, *type)).constant);
    } else if (Value::usual_for(*type).kind == Kind::kAuto) {
      put_integer(
          address, *type,
          type->subject.empty() ? size_of(whole) : measure(*type, whole.type->fields, whole.parts));
    } else {
      return Failure{"only a size or a count can be auto"};
    }
    return {};
  }

  Step step_;
  Address next_data_ = kData.start;
  Address next_buffer_ = kBuffers.start;
  uint32_t last_task_ = 0;
  std::array<uint32_t, kMaxVariables> tasks_{};
};

}  // namespace

Outcome<std::vector<Step>> lay_out(const Program& program) {
  Layout layout;
  std::vector<Step> steps;
  steps.reserve(program.calls.size());
  for (const Call& call : program.calls) {
    Outcome<Step> step = layout.add(call);
    if (!step.ok()) return Failure{fmt::format("line {}: {}", call.line, step.error().message)};
    steps.push_back(step.take());
  }
  return steps;
}

}  // namespace cordon::program
