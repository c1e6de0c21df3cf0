#include "sentry/trace/decoder.h"

#include <algorithm>
#include <utility>

#include "sentry/trace/scalars.h"

namespace cordon::trace {
namespace {

using describe::Field;
using describe::Type;
using Meaning = Type::Meaning;
using Role = Type::Role;

constexpr size_t kPage = 4096;
constexpr size_t kMaxFetch = 4096;  // PATH_MAX too.
// The most that punctuation adds to a value, and that an escape makes of a byte.
constexpr size_t kValueCost = 16;
constexpr size_t kEscapeCost = 6;

Bytes at_most(Bytes bytes, uint64_t size) { return bytes.first(std::min(bytes.size(), size)); }

// The value of each of a struct's integers and pointers that lies within `bytes`, and 0 for others.
std::vector<uint64_t> numbers_in(const Type& type, Bytes bytes) {
  std::vector<uint64_t> numbers;
  for (const Field& field : type.fields) {
    if (field.type->size > bytes.size()) break;
    const bool is_number =
        field.type->kind == Type::Kind::kInteger || field.type->kind == Type::Kind::kPointer;
    numbers.push_back(is_number ? load_integer(*field.type, bytes) : 0);
    bytes = bytes.subspan(field.type->size);
  }
  return numbers;
}

bool matches(const Type& choice, Bytes bytes) {
  const std::vector<uint64_t> numbers = numbers_in(choice, bytes);
  for (size_t index = 0; index < choice.fields.size(); ++index) {
    const Type& type = *choice.fields[index].type;
    if (type.meaning != Meaning::kFixed) continue;
    if (index >= numbers.size() || numbers[index] != type.narrow(type.constants[0].value))
      return false;
  }
  return true;
}

const Type& chosen(const Type& type, Bytes bytes) {
  // NOLINTNEXTLINE(bugprone-return-const-ref-from-parameter): the catalog owns every type.
  if (type.kind != Type::Kind::kUnion) return type;
  const auto found = std::find_if(type.fields.begin(), type.fields.end(), [&](const Field& choice) {
    return matches(*choice.type, bytes);
  });
  return *(found != type.fields.end() ? *found : type.fields.back()).type;
}

// What a struct says of its own size, or else what its type does.
uint64_t size_of(const Type& type, Bytes bytes) {
  const std::vector<uint64_t> numbers = numbers_in(type, bytes);
  for (size_t index = 0; index < numbers.size(); ++index) {
    const Type& field = *type.fields[index].type;
    if (field.meaning == Meaning::kSize && field.subject.empty()) return numbers[index];
  }
  return type.size;
}

// How many bytes there are to show, if that is known.
std::optional<uint64_t> extent_of(const Type& target, std::optional<Length> length) {
  if (target.size != 0) return std::min(target.size, length ? length->bytes : target.size);
  return length ? std::optional(length->bytes) : std::nullopt;
}

}  // namespace

std::optional<Length> length_among(std::span<const Field> fields, std::span<const uint64_t> numbers,
                                   size_t index) {
  const Type* element = fields[index].type->inner->inner;
  for (size_t other = 0; other < numbers.size(); ++other) {
    const Type& type = *fields[other].type;
    if (type.subject != fields[index].name) continue;
    if (type.is_signed && static_cast<int64_t>(numbers[other]) < 0) return std::nullopt;
    if (type.meaning == Meaning::kSize) return Length{numbers[other]};
    return Length{std::min<uint64_t>(numbers[other], UINT32_MAX) * element->size};
  }
  return std::nullopt;
}

// It goes a page at a time, so as to touch none that a string does not reach.
std::vector<std::byte> Decoder::fetch(uint64_t address, size_t size, bool ends_at_nul) {
  std::vector<std::byte> bytes;
  while (bytes.size() < size) {
    const size_t start = bytes.size();
    const size_t wanted =
        std::min({size - start, kPage - (address + start) % kPage, ends_at_nul ? kMaxData : kPage});
    bytes.resize(start + wanted);
    const size_t got = read_(address + start, MutableBytes(bytes).subspan(start));
    bytes.resize(start + got);
    if (got != wanted) break;
    if (ends_at_nul && as_text(bytes).find('\0', start) != std::string_view::npos) break;
  }
  return bytes;
}

Value Decoder::follow(const Type& pointer, uint64_t address, std::optional<Length> length) {
  const Type& target = *pointer.inner;
  const bool is_output = pointer.direction == Type::Direction::kOut;
  const bool is_string = target.meaning == Meaning::kString;
  const bool is_text = target.kind == Type::Kind::kText;
  if (address == 0 || (is_output && !is_after_)) return pay_for(decode_address(address));
  if (is_output && is_text && length && !length->is_written_back) {
    length->bytes = std::min(length->bytes, unclaimed_);
    unclaimed_ -= length->bytes;
  }

  const std::optional<uint64_t> extent = extent_of(target, length);
  const bool ends_itself = is_string || target.role == Role::kNullEnded;
  const bool may_be_empty = is_text || target.kind == Type::Kind::kArray;
  if (extent ? *extent == 0 && !may_be_empty : !ends_itself)
    return pay_for(decode_address(address));
  const size_t most = is_text && !is_string             ? kMaxData
                      : target.role == Role::kNullEnded ? (kMaxElements + 1) * sizeof address
                                                        : kMaxFetch;
  const size_t wanted = std::min(extent.value_or(most), most);
  const std::vector<std::byte> bytes = fetch(address, wanted, is_string);
  if (bytes.size() < wanted && (bytes.empty() || !ends_itself)) {
    return pay_for(decode_address(address));
  }

  Value value = decode(target, bytes, pointer.direction != Type::Direction::kIn);
  value.is_pointed_to = true;
  const bool has_ended =
      is_string ? as_text(bytes).find('\0') != std::string_view::npos : ends_itself;
  if (!has_ended && bytes.size() < extent.value_or(UINT64_MAX)) value.is_cut = true;
  return value;
}

Value Decoder::follow_bit_set(uint64_t address, uint64_t bit_count) {
  if (address == 0 || bit_count > INT32_MAX) return decode_address(address);
  const size_t wanted = std::min((bit_count + 7) / 8, kMaxFetch);
  const std::vector<std::byte> bytes = fetch(address, wanted, false);
  return bytes.size() == wanted ? decode_bit_set(bytes, bit_count) : decode_address(address);
}

Value Decoder::decode(const Type& type, Bytes bytes, bool is_written_back) {
  if (type.size != 0) bytes = at_most(bytes, type.size);
  switch (type.kind) {
    case Type::Kind::kInteger:
      return pay_for(decode_integer(catalog_, type, load_integer(type, bytes)));
    case Type::Kind::kText: return pay_for(decode_text(type, bytes));
    case Type::Kind::kPointer: return follow(type, load_integer(type, bytes), std::nullopt);
    case Type::Kind::kArray: return decode_array(type, bytes, is_written_back);
    case Type::Kind::kStruct: return decode_struct(type, bytes, is_written_back);
    case Type::Kind::kUnion: break;
  }
  return decode(chosen(type, bytes), bytes, is_written_back);
}

Value Decoder::decode_array(const Type& type, Bytes bytes, bool is_written_back) {
  Value list = pay_for({Value::Kind::kList});
  while (!bytes.empty()) {
    if (type.role == Role::kNullEnded && load<uint64_t>(bytes) == 0U) return list;
    const Type& element = chosen(*type.inner, bytes);
    const uint64_t size = size_of(element, bytes);
    if (size == 0 || size > bytes.size() || list.parts.size() == kMaxElements || budget_ == 0)
      break;
    list.parts.push_back(decode(element, bytes.first(size), is_written_back));
    const size_t step = (size + element.alignment - 1) / element.alignment * element.alignment;
    bytes = bytes.subspan(std::min(step, bytes.size()));
  }
  list.is_cut = !bytes.empty() || type.role == Role::kNullEnded;
  return list;
}

// A guest may pass less than the whole struct, and then the last fields are left out.
Value Decoder::decode_struct(const Type& type, Bytes bytes, bool is_written_back) {
  Value whole = pay_for({Value::Kind::kStruct});
  const std::vector<uint64_t> numbers = numbers_in(type, bytes);
  for (size_t index = 0; index < numbers.size(); ++index) {
    if (type.fields[index].type->role == Role::kTransferred) unclaimed_ = numbers[index];
  }
  for (size_t index = 0; index < numbers.size(); ++index) {
    const Field& field = type.fields[index];
    const Bytes own = std::exchange(bytes, bytes.subspan(field.type->size));
    if (field.type->meaning == Meaning::kPadding) continue;
    whole.is_cut = budget_ == 0;
    if (whole.is_cut) break;
    spend(field.name.size());
    if (field.type->kind == Type::Kind::kPointer) {
      std::optional<Length> length = length_among(type.fields, numbers, index);
      if (length) length->is_written_back = is_written_back;
      whole.parts.push_back(follow(*field.type, numbers[index], length));
    } else {
      whole.parts.push_back(decode(*field.type, own, is_written_back));
    }
    whole.parts.back().name = field.name;
  }
  return whole;
}

// Text is cut where the budget ends. Anything else is short, and may overdraw it.
Value Decoder::pay_for(Value value) {
  spend(kValueCost + value.parts.size() * kValueCost);
  if (value.kind != Value::Kind::kText) {
    spend(value.text.size());
    return value;
  }
  size_t size = 0;
  for (; size < value.text.size() && budget_ != 0; ++size) {
    const char letter = value.text[size];
    spend(letter >= ' ' && letter <= '~' && letter != '"' && letter != '\\' ? 1 : kEscapeCost);
  }
  value.is_cut = value.is_cut || size < value.text.size();
  value.text.resize(size);
  return value;
}

}  // namespace cordon::trace
