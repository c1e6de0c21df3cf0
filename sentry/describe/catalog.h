// The arguments of every syscall, derived from the syscall table (sentry/syscalls/row.h).
#pragma once

#include <array>
#include <deque>
#include <map>
#include <optional>
#include <unordered_map>

#include "sentry/describe/type.h"

namespace cordon::describe {

class Definer;

struct Signature {
  std::vector<Field> parameters;
  const Type* result = nullptr;
};

struct Call {
  using Arguments = std::array<std::optional<uint64_t>, 6>;

  int32_t number = 0;
  std::string name;
  bool is_implemented = false;  // If not, its parameters are not known.
  Signature usual;
  // The sub-table of a call such as ioctl. Each has parameters of a fixed value, which select it.
  std::vector<Signature> variants;

  // Nothing stands for an argument that is not known.
  [[nodiscard]] const Signature& signature_for(const Arguments& arguments) const;
};

// It takes some milliseconds to make, so only those who need one do.
class Catalog {
 public:
  // `extend` may define more, after Linux's own.
  explicit Catalog(void (*extend)(Definer&) = nullptr);
  Catalog(const Catalog&) = delete;
  Catalog& operator=(const Catalog&) = delete;

  // These give null or nothing for what they do not know.
  [[nodiscard]] const Call* find_call(int32_t number) const;
  [[nodiscard]] const Call* find_call(std::string_view name) const;
  [[nodiscard]] const Type* find_type(std::string_view name) const;
  [[nodiscard]] std::optional<uint64_t> find_constant(std::string_view name) const;

  [[nodiscard]] const std::map<int32_t, Call>& calls() const { return calls_; }
  [[nodiscard]] const std::deque<Type>& types() const { return types_; }

 private:
  friend class Definer;

  std::deque<Type> types_;
  std::map<int32_t, Call> calls_;
  // The keys point into the two above, or to literals.
  std::unordered_map<std::string_view, const Type*> types_by_name_;
  std::unordered_map<std::string_view, Call*> calls_by_name_;
  std::unordered_map<std::string_view, uint64_t> constants_;
};

}  // namespace cordon::describe
