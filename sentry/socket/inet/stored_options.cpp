#include "sentry/socket/inet/stored_options.h"

#include <algorithm>

namespace cordon::sentry {

StoredOptions::StoredOptions(const NetSysctls& sysctls) {
  std::transform(kStoredOptions.begin(), kStoredOptions.end(), values_.begin(),
                 [](const StoredOption& option) { return option.initial; });
  put<SOL_IP, IP_TTL>(static_cast<int32_t>(sysctls.default_ttl));
  put<SOL_TCP, TCP_KEEPIDLE>(static_cast<int32_t>(sysctls.keep_alive_idle));
  put<SOL_TCP, TCP_KEEPINTVL>(static_cast<int32_t>(sysctls.keep_alive_interval));
  put<SOL_TCP, TCP_KEEPCNT>(static_cast<int32_t>(sysctls.keep_alive_count));
}

Result<void> StoredOptions::set(int32_t level, int32_t name, int32_t number) {
  const auto row = find(level, name);
  if (!row) return Errno{ENOPROTOOPT};
  const StoredOption& option = kStoredOptions[*row];
  if (option.rule == StoredOption::Rule::kSwitch) number = number != 0 ? 1 : 0;
  if (option.rule == StoredOption::Rule::kRangeOrUsual && number == -1) number = option.initial;
  if (number < option.least || number > option.most) return Errno{EINVAL};
  values_[*row] = number;
  return {};
}

Result<int32_t> StoredOptions::get(int32_t level, int32_t name) const {
  const auto row = find(level, name);
  if (!row) return Errno{ENOPROTOOPT};
  return values_[*row];
}

}  // namespace cordon::sentry
