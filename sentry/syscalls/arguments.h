// The types of handlers' parameters. Decoding one never fails: Linux's order of checks decides
// which error wins, so the checks belong in the handler.
#pragma once

#include <string>
#include <vector>

#include "sentry/abi/types.h"
#include "sentry/kernel/task.h"
#include "sentry/mm/cursor.h"

namespace cordon::sentry {

// A pointer to a T that the sentry reads.
template <Plain T>
struct In {
  Address address;

  [[nodiscard]] bool is_null() const { return address.is_null(); }
  Result<T> read(const Task& task) const {
    T value{};
    TRY(task.copy_in(address, mutable_bytes_of(value)));
    return value;
  }
  // Nothing for a null pointer.
  Result<std::optional<T>> read_optional(const Task& task) const {
    if (is_null()) return std::optional<T>();
    return std::optional(TRY(read(task)));
  }
  // The caller has bounded `count`.
  Result<std::vector<T>> read_array(const Task& task, size_t count) const {
    std::vector<T> values(count);
    TRY(task.copy_in(address, std::as_writable_bytes(std::span(values))));
    return values;
  }
  In operator[](size_t index) const { return {address + index * sizeof(T)}; }
};

// A pointer to a T that the sentry writes.
template <Plain T>
struct Out {
  Address address;

  [[nodiscard]] bool is_null() const { return address.is_null(); }
  Result<void> write(const Task& task, const T& value) const {
    return task.copy_out(address, bytes_of(value));
  }
  // Does nothing for a null pointer.
  Result<void> write_optional(const Task& task, const T& value) const {
    return is_null() ? Result<void>() : write(task, value);
  }
  Result<void> write_array(const Task& task, std::span<const T> values) const {
    return task.copy_out(address, std::as_bytes(values));
  }
  Out operator[](size_t index) const { return {address + index * sizeof(T)}; }
};

template <Plain T>
struct InOut {
  Address address;

  [[nodiscard]] bool is_null() const { return address.is_null(); }
  [[nodiscard]] In<T> in() const { return {address}; }
  [[nodiscard]] Out<T> out() const { return {address}; }
};

// A pointer to a string that ends in NUL.
struct InString {
  static constexpr size_t kMaxPathSize = 4096;

  Address address;

  [[nodiscard]] bool is_null() const { return address.is_null(); }
  // ENAMETOOLONG unless the NUL comes within `limit` bytes.
  Result<std::string> read(const Task& task, size_t limit = kMaxPathSize) const {
    return task.copy_string_in(address, limit);
  }
};

// These four take two registers each: a pointer, then a size or a count.
struct InBytes {
  Address address;
  uint64_t size;
  Result<Source> source(const Task& task) const { return Source::guest(task, {address, size}); }

  // A struct that has grown over Linux's versions, from `oldest_size`. Fields that the caller does
  // not know are zero, and those that we do not know must be.
  template <Plain T>
  Result<T> read_extensible(const Task& task, size_t oldest_size) const {
    if (size > kPageSize) return Errno{E2BIG};
    if (size < oldest_size) return Errno{EINVAL};
    auto bytes = TRY(In<std::byte>{address}.read_array(task, size));
    bytes.resize(std::max(size, sizeof(T)));
    for (const std::byte unknown : std::span(bytes).subspan(sizeof(T))) {
      if (unknown != std::byte{}) return Errno{E2BIG};
    }
    return *load<T>(bytes);
  }
};

struct OutBytes {
  Address address;
  uint64_t size;
  Result<Sink> sink(const Task& task) const { return Sink::guest(task, {address, size}); }
};

struct InIovecs {
  Address address;
  uint64_t count;
  Result<Source> source(const Task& task) const { return Source::guest(task, address, count); }
};

struct OutIovecs {
  Address address;
  uint64_t count;
  Result<Sink> sink(const Task& task) const { return Sink::guest(task, address, count); }
};

// A word of flags, of which the call knows those in `Known`.
template <uint32_t Known>
struct Flags {
  uint32_t bits;

  [[nodiscard]] bool has(uint32_t flag) const { return (bits & flag) != 0; }
  Result<Flags> known_or(int error) const {
    if ((bits & ~Known) != 0) return Errno{error};
    return *this;
  }
};

// For the many calls in which pid 0 means the caller.
inline Result<std::shared_ptr<Task>> find_task_or_self(Task& task, Pid tid) {
  auto found = tid.value == 0 ? task.shared_from_this() : task.pids().find_task(tid);
  if (!found) return Errno{ESRCH};
  return found;
}

}  // namespace cordon::sentry
