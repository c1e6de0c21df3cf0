#include "tools/cordon/sandbox/capability_names.h"

#include "platform/base/ascii.h"

namespace cordon::sandbox {

std::vector<std::string_view> capability_names() {
  return split(
      "chown dac_override dac_read_search fowner fsetid kill setgid setuid setpcap linux_immutable "
      "net_bind_service net_broadcast net_admin net_raw ipc_lock ipc_owner sys_module sys_rawio "
      "sys_chroot sys_ptrace sys_pacct sys_admin sys_boot sys_nice sys_resource sys_time "
      "sys_tty_config mknod lease audit_write audit_control setfcap mac_override mac_admin syslog "
      "wake_alarm block_suspend audit_read perfmon bpf checkpoint_restore",
      ' ');
}

std::optional<uint64_t> capability_named(std::string_view name) {
  static const std::vector<std::string_view> known = capability_names();
  std::string plain = lower_case(name);
  if (plain.starts_with("cap_")) plain.erase(0, 4);
  const auto found = std::ranges::find(known, plain);
  if (found == known.end()) return std::nullopt;
  return uint64_t{1} << (found - known.begin());
}

}  // namespace cordon::sandbox
