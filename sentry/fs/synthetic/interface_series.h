// An entry for each network interface, as /sys and /proc/sys have.
#pragma once

#include "sentry/fs/synthetic/tree.h"
#include "sentry/socket/interfaces.h"

namespace cordon::sentry::synthetic {

std::vector<int32_t> interface_numbers(const Query& query);
SubjectRef interface_subject(const Query& query, int32_t number);
std::string interface_name(const Query& query, int32_t number);

constexpr Series each_interface(const Entry& entry) {
  return {entry, interface_numbers, interface_subject, nullptr, interface_name};
}

// The interface that a query under such an entry is about. The tree has just checked that it
// exists.
const net::Interface& interface_of(const Query& query);

}  // namespace cordon::sentry::synthetic
