// The rest of Linux's calls. Each gives ENOSYS.
#include "sentry/syscalls/groups.h"

namespace cordon::sentry {
namespace {

constexpr Syscall missing(int32_t number, const char* name) {
  return {.number = number, .name = name};
}

constexpr Syscall probed(int32_t number, const char* name) {
  return {.number = number,
          .name = name,
          .note = "Programs try it and do without, so it is not logged.",
          .probed = true};
}

constexpr Syscall retired(int32_t number, const char* name) {
  return {.number = number, .name = name, .note = "Linux on x86-64 does not have it either."};
}

}  // namespace

std::span<const Syscall> unsupported_syscalls() {
  static constexpr std::array kRows{
      retired(134, "uselib"),
      missing(153, "vhangup"),
      missing(154, "modify_ldt"),
      retired(156, "_sysctl"),
      missing(163, "acct"),
      missing(167, "swapon"),
      missing(168, "swapoff"),
      missing(169, "reboot"),
      missing(172, "iopl"),
      missing(173, "ioperm"),
      retired(174, "create_module"),
      probed(175, "init_module"),
      probed(176, "delete_module"),
      retired(177, "get_kernel_syms"),
      retired(178, "query_module"),
      missing(179, "quotactl"),
      retired(180, "nfsservctl"),
      retired(181, "getpmsg"),
      retired(182, "putpmsg"),
      retired(183, "afs_syscall"),
      retired(184, "tuxcall"),
      retired(185, "security"),
      retired(205, "set_thread_area"),
      retired(211, "get_thread_area"),
      retired(212, "lookup_dcookie"),
      retired(214, "epoll_ctl_old"),
      retired(215, "epoll_wait_old"),
      retired(236, "vserver"),
      missing(246, "kexec_load"),
      probed(248, "add_key"),
      probed(249, "request_key"),
      probed(250, "keyctl"),
      missing(279, "move_pages"),
      probed(298, "perf_event_open"),
      probed(300, "fanotify_init"),
      missing(301, "fanotify_mark"),
      probed(303, "name_to_handle_at"),
      missing(304, "open_by_handle_at"),
      probed(313, "finit_module"),
      missing(320, "kexec_file_load"),
      probed(321, "bpf"),
      probed(323, "userfaultfd"),
      probed(330, "pkey_alloc"),
      missing(331, "pkey_free"),
      probed(334, "rseq"),
      probed(425, "io_uring_setup"),
      missing(426, "io_uring_enter"),
      missing(427, "io_uring_register"),
      probed(428, "open_tree"),
      probed(429, "move_mount"),
      probed(430, "fsopen"),
      missing(431, "fsconfig"),
      missing(432, "fsmount"),
      probed(433, "fspick"),
      missing(440, "process_madvise"),
      missing(443, "quotactl_fd"),
      probed(447, "memfd_secret"),
      missing(448, "process_mrelease"),
      missing(450, "set_mempolicy_home_node"),
      probed(451, "cachestat"),
      probed(453, "map_shadow_stack"),
      probed(457, "statmount"),
      probed(458, "listmount"),
      missing(459, "lsm_get_self_attr"),
      missing(460, "lsm_set_self_attr"),
      missing(461, "lsm_list_modules"),
      probed(467, "open_tree_attr"),
      probed(468, "file_getattr"),
      missing(469, "file_setattr"),
  };
  return kRows;
}

}  // namespace cordon::sentry
