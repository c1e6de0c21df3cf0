// Makes a row of the syscall table from a typed handler. Each file of handlers ends with its rows:
//
//   std::span<const Syscall> pipe_syscalls() {
//     static constexpr std::array kRows{
//         syscall<sys_pipe>(22, "pipe", "fds"),
//         syscall<sys_pipe2>(293, "pipe2", "fds flags:pipe_flags").partial("No O_DIRECT."),
//     };
//     return kRows;
//   }
//
// and is listed in groups.h. A handler takes a Task& and then integers, Fd, Pid, Address and the
// types of arguments.h. It returns a Result of void, an integer, Fd, Pid or Address.
//
// That is enough for the call to be traced and fuzzed. A type after a parameter's name, in the
// notation of sentry/describe/definer.h, makes both better.
#pragma once

#include <tuple>

#include "sentry/syscalls/arguments.h"
#include "sentry/syscalls/groups.h"
#include "sentry/syscalls/table.h"

namespace cordon::sentry {
namespace row {

template <class T>
struct Tag {};

template <std::integral T>
constexpr ArgumentKind kind_of(Tag<T>) {
  if (sizeof(T) == 8) return std::is_signed_v<T> ? ArgumentKind::kLong : ArgumentKind::kSize;
  return std::is_signed_v<T> ? ArgumentKind::kInt : ArgumentKind::kUnsigned;
}
template <uint32_t Known>
constexpr ArgumentKind kind_of(Tag<Flags<Known>>) {
  return ArgumentKind::kFlags;
}
template <class T>
constexpr ArgumentKind kind_of(Tag<In<T>>) {
  return ArgumentKind::kIn;
}
template <class T>
constexpr ArgumentKind kind_of(Tag<Out<T>>) {
  return ArgumentKind::kOut;
}
template <class T>
constexpr ArgumentKind kind_of(Tag<InOut<T>>) {
  return ArgumentKind::kInOut;
}
constexpr ArgumentKind kind_of(Tag<Fd>) { return ArgumentKind::kFd; }
constexpr ArgumentKind kind_of(Tag<Pid>) { return ArgumentKind::kPid; }
constexpr ArgumentKind kind_of(Tag<Address>) { return ArgumentKind::kAddress; }
constexpr ArgumentKind kind_of(Tag<InString>) { return ArgumentKind::kString; }
constexpr ArgumentKind kind_of(Tag<InBytes>) { return ArgumentKind::kInBytes; }
constexpr ArgumentKind kind_of(Tag<OutBytes>) { return ArgumentKind::kOutBytes; }
constexpr ArgumentKind kind_of(Tag<InIovecs>) { return ArgumentKind::kInIovecs; }
constexpr ArgumentKind kind_of(Tag<OutIovecs>) { return ArgumentKind::kOutIovecs; }

// Both compilers end this function's name with "T = cordon::sentry::Timespec]".
template <class T>
constexpr auto hash_of_name() {
  std::string_view name = __PRETTY_FUNCTION__;
  name.remove_suffix(1);
  return hash_type_name(name.substr(name.find_last_of(": ") + 1));
}

template <class T>
constexpr ArgumentDetail detail_of(Tag<T>) {
  return {};
}
template <uint32_t Known>
constexpr ArgumentDetail detail_of(Tag<Flags<Known>>) {
  return {.known_flags = Known};
}
template <class T>
constexpr ArgumentDetail detail_of(Tag<In<T>>) {
  return {.size = sizeof(T), .type_name = hash_of_name<T>()};
}
template <class T>
constexpr ArgumentDetail detail_of(Tag<Out<T>>) {
  return detail_of(Tag<In<T>>{});
}
template <class T>
constexpr ArgumentDetail detail_of(Tag<InOut<T>>) {
  return detail_of(Tag<In<T>>{});
}

template <class T>
inline constexpr size_t kRegisters = sizeof(T) > 8 ? 2 : 1;

// Like Linux, takes a narrow parameter from the low bytes of its register.
template <Plain T>
T decode(const SyscallArguments& arguments, size_t first) {
  T value;
  copy_bytes(mutable_bytes_of(value), std::as_bytes(std::span(arguments).subspan(first)));
  return value;
}

template <class T>
uint64_t encode(T value) {
  if constexpr (std::integral<T>) {
    return static_cast<uint64_t>(value);
  } else {
    return static_cast<uint64_t>(value.value);
  }
}

template <auto Handler>
struct Signature;

template <class R, class... Parameters, Result<R> (*Handler)(Task&, Parameters...)>
struct Signature<Handler> {
  using Returned = std::conditional_t<std::is_class_v<R>, R, int64_t>;

  // Where each parameter starts, and where the last one ends.
  static constexpr auto kFirst = [] {
    std::array<size_t, sizeof...(Parameters) + 1> first{};
    [[maybe_unused]] size_t index = 0;
    ((first[index + 1] = first[index] + kRegisters<Parameters>, ++index), ...);
    return first;
  }();

  static constexpr std::array<ArgumentKind, 6> kinds() {
    std::array<ArgumentKind, 6> kinds{};
    for (size_t index = 0; index < kFirst.back(); ++index) kinds[index] = ArgumentKind::kSize;
    [[maybe_unused]] size_t index = 0;
    ((kinds[kFirst[index++]] = kind_of(Tag<Parameters>{})), ...);
    return kinds;
  }

  static constexpr std::array<ArgumentDetail, 6> details() {
    std::array<ArgumentDetail, 6> details{};
    [[maybe_unused]] size_t index = 0;
    ((details[kFirst[index++]] = detail_of(Tag<Parameters>{})), ...);
    return details;
  }

  template <size_t... Index>
  static Result<R> call(Task& task, [[maybe_unused]] const SyscallArguments& arguments,
                        std::index_sequence<Index...>) {
    return Handler(task, decode<Parameters>(arguments, kFirst[Index])...);
  }

  static Result<uint64_t> invoke(Task& task, const SyscallArguments& arguments) {
    auto result = call(task, arguments, std::index_sequence_for<Parameters...>{});
    if (!result.ok()) return result.error();
    if constexpr (std::is_void_v<R>) {
      return uint64_t{0};
    } else {
      return encode(*result);
    }
  }
};

constexpr size_t count_words(std::string_view text) {
  size_t spaces = 0;
  for (const char letter : text) spaces += letter == ' ' ? 1 : 0;
  return text.empty() ? 0 : spaces + 1;
}

}  // namespace row

template <auto Handler>
constexpr Syscall syscall(int32_t number, const char* name, const char* parameters) {
  using Signature = row::Signature<Handler>;
  CHECK(row::count_words(parameters) == Signature::kFirst.back());
  return {.number = number,
          .name = name,
          .invoke = Signature::invoke,
          .parameters = parameters,
          .kinds = Signature::kinds(),
          .details = Signature::details(),
          .result_kind = row::kind_of(row::Tag<typename Signature::Returned>{}),
          .support = Support::kFull};
}

}  // namespace cordon::sentry
