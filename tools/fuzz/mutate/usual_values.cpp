#include <unordered_map>

#include <fmt/core.h>

#include "tools/fuzz/mutate/vocabulary.h"

namespace cordon::fuzz {
namespace {

constexpr std::pair<std::string_view, std::string_view> kValues[]{
    {"uid", "0, 0, -1, 1000, 1001"},
    {"gid", "0, 0, -1, 1000, 1001"},
    {"offset", "0, 0, 0, 1, 5, 4095, 4096, 9600, 70000, 2000000, -1, 0x7fffffffffffffff"},
    {"length", "0, 1, 100, 4096, 65536, 1048576"},
    {"extent", "0, 1, 4096, 4096, 8192, 12288, 16384, 65536, 0x200000"},
    {"page_offset", "0, 0, 0, 4096, 8192"},
    {"seconds", "0, 0, 0, 0, 1, 100, 1700000100"},
    {"milliseconds", "0, 0, 1, 10, 30, 1100, -1"},
    {"microseconds", "0, 0, 1, 1000, 20000, 999999"},
    {"nanoseconds", "0, 0, 1, 1000000, 20000000, 999999999"},
    {"mask_size", "8"},
    {"descriptor_count", "4, 8, 16, 64"},
    {"device", "0, 0x103, 0x105, 0x107, 0x109, 0x500, 0x502"},
    {"mode", "0, 0600, 0644, 0666, 0755, 0777, 01777, 02755, 04755"},
    {"open_flags",
     "O_RDONLY, O_RDWR, O_RDWR|O_CREAT, O_WRONLY|O_CREAT|O_TRUNC, O_RDWR|O_NONBLOCK, O_PATH"},
    {"protection", "PROT_READ, PROT_READ|PROT_WRITE, PROT_READ|PROT_WRITE"},
    {"map_flags", "MAP_SHARED, MAP_PRIVATE, MAP_SHARED|MAP_ANONYMOUS, MAP_PRIVATE|MAP_ANONYMOUS"},
    {"handler", "HANDLER"},
    {"restorer", "RESTORER"},
    {"action_flags", "SA_RESTORER, SA_RESTORER|SA_RESTART, SA_RESTORER|SA_SIGINFO|SA_ONSTACK"},
    {"signal",
     "0, SIGUSR1, SIGUSR1, SIGALRM, SIGCHLD, SIGCONT, SIGWINCH, SIGRTMIN, SIGRTMAX, SIGRTMAX"},
    {"clock", "CLOCK_REALTIME, CLOCK_MONOTONIC, CLOCK_PROCESS_CPUTIME_ID, -2, -6, -8, -22, -30"},
    {"ceiling", "0, 1, 4, 16, 4096, 0x100000, 0x4000000, RLIM_INFINITY, RLIM_INFINITY"},
    {"clone_flags",
     "SIGCHLD, CLONE_VM|CLONE_VFORK|SIGCHLD, CLONE_FILES|CLONE_FS|SIGCHLD, "
     "CLONE_VM|CLONE_FS|CLONE_FILES|CLONE_SIGHAND|CLONE_THREAD, "
     "CLONE_NEWNS, CLONE_NEWUSER|CLONE_NEWNS|CLONE_NEWNET, CLONE_NEWPID|CLONE_NEWIPC|CLONE_NEWUTS, "
     "CLONE_VM|CLONE_SIGHAND|CLONE_THREAD|CLONE_CHILD_CLEARTID|CLONE_PARENT_SETTID"},
    {"message_flags", "0"},
    {"port", "0, 53, 80, 8000, 8000, 8000, 8001"},
    {"ipv4",
     "INADDR_ANY, INADDR_LOOPBACK, INADDR_LOOPBACK, 0x7f000002, 0x0a000001, 0x0a000002, "
     "0x0a000063"},
    {"ipv6",
     R"("", "\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\x01", "\0\0\0\0\0\0\0\0\0\0\xff\xff\x7f\0\0\x01",)"
     R"("\xfd\0\0\0\0\0\0\0\0\0\0\0\0\0\0\x01", "\xff\x02\0\0\0\0\0\0\0\0\0\0\0\0\0\x01", "\xfe\x80")"},
    {"interface", "0, 0, 1, 2"},
    {"interface_name", R"("lo", "lo", "eth0", "")"},
    {"address_size", "0, 2, 4, 4, 8, 16, 28, 128, 128"},
    {"socket_name", R"("", "s", "s", "/rw/s", "/kept/s", "/cow/s", "\0name", "\0name")"},
    {"congestion_control", R"("reno", "cubic", "bbr")"},
    {"netlink_flags", "NLM_F_REQUEST, NLM_F_REQUEST|NLM_F_ACK, NLM_F_REQUEST|NLM_F_DUMP"},
    {"xattr_name",
     R"("user.a", "trusted.a", "security.capability", "system.posix_acl_access", "")"},
    {"queue_name", R"("q", "q", "r", "a/b")"},
    {"ipc_flags", "0, 0600, IPC_CREAT|0600, IPC_CREAT|0666, IPC_CREAT|IPC_EXCL|0600"},
    {"file_system_type",
     R"("tmpfs", "tmpfs", "proc", "sysfs", "devpts", "mqueue", "cgroup2", "ext4")"},
    {"mount_options", R"("", "", "mode=0755,size=1m", "uid=1000,gid=1000", "unknown")"},
    {"mount_flags",
     "0, 0, MS_BIND, MS_BIND|MS_REC, MS_MOVE, MS_REMOUNT|MS_BIND|MS_RDONLY, MS_REC|MS_PRIVATE"},
    {"futex_flags", "FUTEX_32, FUTEX_32|FUTEX_PRIVATE_FLAG"},
    {"watch_flags", "0xfff, 0xfff, IN_CREATE|IN_ONESHOT, IN_MODIFY|IN_MASK_ADD"},
    {"filter_code",
     "0x06, 0x06, 0x16, 0x20, 0x15, 0x25, 0x45, 0x05, 0x02, 0x60, 0x04, 0x3c, 0x54, 0x64, 0x07, "
     "0x87"},
    {"filter_operand",
     "0, 1, 4, 16, 39, 0x7fff0000, 0x7fff0000, 0x50001, 0x30000, 0x7ff00000, 0x80000000"},
    {"control_characters",
     R"("\x03\x1c\x7f\x15\x04\0\x01\0\x11\x13\x1a\0\x12\x0f\x17\x16", "\x03\x1c\x7f\x15\x04\x01\0", "\x03\x1c\x7f\x15\x04\x02\x03")"},
    {"string", R"("", "a", "guest", "A=b", "a"*300)"},
    {"data",
     R"("", "a", "hello\n", "0\n", "1\n", "1000 2000\n", "0 0 1\n", "-1", "two words\t\xc3\xa9\x7f\x7f\x17\x15\r", )"
     R"("\x03", "\x04", "\x1a", "\x13a\x11", "\x16\x12\x0f", "\x01\0\0\0\0\0\0\0", "\x08\0\0\0\0\0\0\0", )"
     R"("\x80\0\0\0\0\0\0\0", "#!/bin/guest\n", "x"*4096, "x"*5000, "line\n"*14000, "x"*300000)"},
};

}  // namespace

std::span<const program::Value> usual_values(std::string_view type_name) {
  static const auto kByName = [] {
    std::unordered_map<std::string_view, std::vector<program::Value>> by_name;
    for (const auto& [name, values] : kValues) {
      CHECK(program::catalog().find_type(name) != nullptr);
      const program::Program list =
          program::parse(fmt::format("touch(pointer[{}])", values)).take();
      by_name[name] = list.calls[0].arguments[0].parts;
    }
    return by_name;
  }();
  const auto found = kByName.find(type_name);
  if (found == kByName.end()) return {};
  return found->second;
}

}  // namespace cordon::fuzz
