// What a register, or the memory that it points to, holds. --strace decodes by these, and the
// fuzzer generates by them.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace cordon::describe {

struct Type;

struct Constant {
  std::string_view name;
  uint64_t value;
};

struct Field {
  // When a parameter is worth showing.
  enum class Use : uint8_t {
    kAlways,
    kNever,          // The kernel ignores it, so it may hold anything.
    kAddressOnly,    // What it points to is secret, or is not read by this call.
    kIfPositive,     // It is written only if the result is above 0.
    kIfInterrupted,  // It is written only if a signal ends the call.
  };

  std::string name;
  const Type* type;
  Use use = Use::kAlways;
};

struct Type {
  enum class Kind : uint8_t { kInteger, kText, kPointer, kArray, kStruct, kUnion };
  enum class Direction : uint8_t { kIn, kOut, kInOut };
  enum class Meaning : uint8_t {
    kNumber,
    kBits,
    kChoice,    // One of `constants`.
    kFlags,     // Any of `constants`, but only one of those within `choice_mask`.
    kMode,      // The same, with permissions in the low twelve bits.
    kSignals,   // Bit n is signal n + 1.
    kResource,  // What some call gave out. `constants` may stand in for one.
    kFixed,     // Always its one constant.
    kSize,      // Of `subject`, in bytes. With no subject, of the struct that holds it.
    kCount,     // Of the elements of `subject`.
    kPadding,
    kString,  // Text that ends in NUL, or at the end of its field.
    kData,    // Text whose length is given elsewhere.
  };
  // What a reader must know of a value beyond its layout.
  enum class Role : uint8_t {
    kNone,
    kCodeAddress,
    kInetAddress,
    kSocketName,  // A path, or after a NUL any bytes.
    kWaitStatus,
    kNullEnded,    // An array of pointers.
    kRoom,         // The size of the parameter before it. The kernel writes back what it needed.
    kBitCount,     // A first parameter: the length of each kBitSet after it.
    kBitSet,       // Bit n is descriptor n.
    kTransferred,  // What the call for one message would have returned. The result counts these.
  };

  std::string name;  // Empty for a pointer or an array.
  Kind kind = Kind::kInteger;
  Meaning meaning = Meaning::kNumber;
  size_t size = 0;  // 0 if it varies.

  bool is_signed = false;
  bool is_big_endian = false;
  std::vector<Constant> constants;
  uint64_t choice_mask = 0;
  uint64_t unnamed_flags = 0;  // That the handler knows, where no names were given.
  std::string subject;         // A neighbouring field or parameter.

  // What is pointed to, an array's element, or the resource of which this is one sort.
  const Type* inner = nullptr;
  Direction direction = Direction::kIn;
  size_t count = 0;  // Of an array's elements. 0 if it varies.
  // A struct's, with no gaps between them, or a union's choices. Only the last may vary in size.
  std::vector<Field> fields;
  size_t alignment = 1;  // In an array, a struct is padded to a multiple of this.
  Role role = Role::kNone;

  // `value` as it would be read back from an integer of this type.
  [[nodiscard]] uint64_t narrow(uint64_t value) const {
    if (size == 0 || size >= 8) return value;
    const size_t spare = 64 - 8 * size;
    return is_signed ? static_cast<uint64_t>(static_cast<int64_t>(value << spare) >> spare)
                     : value << spare >> spare;
  }
  [[nodiscard]] bool is_sort_of(const Type& resource) const {
    return name == resource.name || (inner != nullptr && inner->is_sort_of(resource));
  }
};

// An integer by the names that `type` has for it, as C would spell it: O_RDWR|O_CREAT, 0644, -1.
std::string spell(const Type& type, uint64_t value);

}  // namespace cordon::describe
