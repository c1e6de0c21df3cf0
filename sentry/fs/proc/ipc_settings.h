// Entries of /proc/sys for the limits of the reader's IPC namespace.
#pragma once

#include <linux/capability.h>

#include <algorithm>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "sentry/fs/proc/files.h"
#include "sentry/ipc/ipc_namespace.h"

namespace cordon::sentry::proc {

inline Result<IpcNamespace*> changeable_ipc(const Query& query) {
  IpcNamespace& space = *query.task.namespaces().ipc;
  if (!query.task.credentials().has_in(*space.owner, CAP_SYS_ADMIN)) return Errno{EPERM};
  return &space;
}

// One file, with a number for each of `Limits`.
template <uint64_t Highest, uint64_t IpcLimits::*... Limits>
constexpr synthetic::Entry ipc_setting(std::string_view name) {
  const auto show = [](const Query& query, Text& out) -> Result<void> {
    out.print("{}\n", fmt::join(std::array{query.task.namespaces().ipc->limits.*Limits...}, "\t"));
    return {};
  };
  const auto store = [](const Query& query, std::string_view text) -> Result<void> {
    IpcLimits& limits = TRY(changeable_ipc(query))->limits;
    const std::array places{&(limits.*Limits)...};
    const std::vector<int64_t> numbers = TRY(synthetic::parse_integers(text));
    if (std::ranges::any_of(numbers,
                            [](int64_t number) { return static_cast<uint64_t>(number) > Highest; }))
      return Errno{EINVAL};
    for (size_t index = 0; index < std::min(numbers.size(), places.size()); ++index)
      *places[index] = static_cast<uint64_t>(numbers[index]);
    return {};
  };
  return synthetic::setting(name, show, store);
}

template <IpcTable IpcNamespace::*Table>
constexpr synthetic::Entry next_id_setting(std::string_view name) {
  const auto show = [](const Query& query, Text& out) -> Result<void> {
    out.print("{}\n", ((*query.task.namespaces().ipc).*Table).next_id);
    return {};
  };
  const auto store = [](const Query& query, std::string_view text) -> Result<void> {
    const int64_t id = TRY(synthetic::parse_integers(text)).front();
    if (id < 0 || id > INT32_MAX) return Errno{EINVAL};
    (TRY(changeable_ipc(query))->*Table).next_id = static_cast<int32_t>(id);
    return {};
  };
  return synthetic::setting(name, show, store);
}

}  // namespace cordon::sentry::proc
