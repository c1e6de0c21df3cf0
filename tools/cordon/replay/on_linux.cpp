#include "tools/cordon/replay/on_linux.h"

#include <fcntl.h>
#include <net/if.h>
#include <poll.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <charconv>
#include <chrono>
#include <csignal>

#include <fmt/core.h>

#include "platform/base/ascii.h"
#include "platform/base/channel.h"
#include "platform/base/defer.h"
#include "platform/base/host_io.h"
#include "platform/base/kernel_text.h"
#include "platform/base/processes.h"
#include "tools/cordon/replay/conditions.h"
#include "tools/cordon/replay/files.h"
#include "tools/cordon/replay/subset.h"
#include "tools/fuzz/program/world.h"

namespace cordon::replay {
namespace {

constexpr uid_t kNobody = 65534;

Outcome<void> checked(int64_t status, std::string_view what) {
  if (status < 0) return failure(fmt::format("cannot {}", what), Errno::last());
  return {};
}

Outcome<void> mount_new(const char* type, const char* path, uint64_t flags, const char* options) {
  return checked(mount(type, path, type, flags | MS_NOSUID, options),
                 fmt::format("mount {}", type));
}

Outcome<void> mount_tmpfs(const std::string& path) {
  const std::string options = fmt::format("size={},nr_inodes=4096,mode=0755", kComparedDisk);
  return mount_new("tmpfs", path.c_str(), MS_NODEV, options.c_str());
}

Outcome<void> bind(const std::string& source, const std::string& path) {
  return checked(mount(source.c_str(), path.c_str(), nullptr, MS_BIND, nullptr), "mount " + source);
}

Outcome<void> protect(const std::string& path) {
  mount_attr change{.attr_set = MOUNT_ATTR_RDONLY};
  return checked(mount_setattr(AT_FDCWD, path.c_str(), 0, &change, sizeof change),
                 "make /" + path + " read-only");
}

Outcome<void> make_devices() {
  for (const std::string_view name : split("null zero full random urandom tty", ' ')) {
    const std::string path = fmt::format("dev/{}", name);
    TRY(make_file(path, 0666));
    TRY(bind("/" + path, path));
    TRY(protect(path));
  }
  for (const std::string_view link :
       split("ptmx=pts/ptmx fd=/proc/self/fd stdin=/proc/self/fd/0 stdout=/proc/self/fd/1 "
             "stderr=/proc/self/fd/2",
             ' ')) {
    const auto parts = split(link, '=');
    TRY(checked(symlink(std::string(parts[1]).c_str(), fmt::format("dev/{}", parts[0]).c_str()),
                "make a link in /dev"));
  }
  TRY(make_directory("dev/shm"));
  TRY(make_directory("dev/pts"));
  return mount_new("devpts", "dev/pts", MS_NOEXEC, "ptmxmode=0666,mode=0620,max=64");
}

// Each tree is a file system, as in Cordon, so that links, renames and copies stop at its edge.
Outcome<void> enter_new_root() {
  TRY(checked(mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr), "make mounts private"));
  TRY(mount_tmpfs("/tmp"));
  TRY(checked(chdir("/tmp"), "enter the new root"));
  TRY(make_root("."));
  for (const std::string_view name : split("rw ro kept tmp dev", ' ')) {
    const std::string path(name);
    TRY(mount_tmpfs(path));
    if (name != "tmp" && name != "dev") TRY(make_samples(path));
  }
  TRY(checked(chmod("tmp", 01777), "make /tmp"));
  TRY(protect("ro"));
  TRY(make_devices());
  TRY(mount_new("proc", "proc", MS_NODEV | MS_NOEXEC, "subset=pid"));
  TRY(checked(syscall(SYS_pivot_root, ".", "."), "change the root"));
  TRY(checked(umount2(".", MNT_DETACH), "let go of the host's root"));
  return checked(chdir("/tmp"), "enter /tmp");
}

Outcome<void> set_up_network() {
  const UniqueFd handle(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  ifreq request{.ifr_ifrn = {"lo"}};
  request.ifr_flags = IFF_UP;
  TRY(checked(ioctl(handle.get(), SIOCSIFFLAGS, &request), "start the loopback interface"));
  TRY(checked(setdomainname("(none)", 6), "set the domain's name"));
  return checked(sethostname(kHostName.data(), kHostName.size()), "set the host's name");
}

// The launcher gets the board's file, and the far ends of the pipes.
Outcome<void> hand_over_files(const BoardFile& board, const Channel& launcher) {
  const std::string board_path(BoardFile::path());
  const UniqueFd file = TRY(make_file(board_path, 0666, board.contents()));
  TRY(bind(board_path, board_path));
  const Pipe input = TRY(Pipe::create(0));
  const Pipe output = TRY(Pipe::create(0));
  const UniqueFd errors = TRY(make_file("/errors", 0644));
  TRY(checked(unlink("/errors"), "remove a file"));
  int number = 0;
  for (const int fd : {input.reader.get(), output.writer.get(), errors.get()}) {
    TRY(checked(dup2(fd, number++), "set up the standard streams"));
  }
  return launcher
      .send(text_bytes("files"), std::array{file.get(), input.writer.get(), output.reader.get()})
      .context("cannot reach the launcher");
}

void reset_signals() {
  constexpr std::array<uint64_t, 4> kDefault{};
  for (int signal = 1; signal < NSIG; ++signal) {
    syscall(SYS_rt_sigaction, signal, kDefault.data(), nullptr, sizeof(uint64_t));
  }
  syscall(SYS_rt_sigprocmask, SIG_SETMASK, kDefault.data(), nullptr, sizeof(uint64_t));
}

Outcome<void> confine() {
  TRY(checked(close_range(STDERR_FILENO + 1, ~0U, CLOSE_RANGE_CLOEXEC), "close descriptors"));
  // Exec gives root what the bounding set holds.
  for (int capability = 0; prctl(PR_CAPBSET_READ, capability, 0, 0, 0) >= 0; ++capability) {
    if ((compared_capabilities() >> capability & 1) != 0) continue;
    TRY(checked(prctl(PR_CAPBSET_DROP, capability, 0, 0, 0), "drop a capability"));
  }
  for (const auto [resource, soft, hard] : compared_limits()) {
    const rlimit limit{soft, hard};
    TRY(checked(syscall(SYS_setrlimit, resource, &limit), "set a resource limit"));
  }
  return kLinuxFilter.install();
}

// It returns in a child, which is pid 1 of an inner pid namespace. This process stays outside as
// the keeper: no program can name it, and its death ends the jail whatever has become of the
// director.
Outcome<void> leave_keeper_behind() {
  const auto pid = static_cast<pid_t>(syscall(SYS_clone, CLONE_NEWPID | SIGCHLD, 0, 0, 0, 0));
  if (pid <= 0) return checked(pid, "make the inner pid namespace");
  close_range(0, ~0U, 0);
  host::reap(pid);
  _exit(0);
}

// Called as pid 1 of the new namespaces. It returns only a failure.
Outcome<void> become_director(const BoardFile& board, Channel& launcher, bool was_root) {
  TRY(launcher.receive().context("cannot reach the launcher"));  // The ids are mapped.
  if (was_root) TRY(checked(syscall(SYS_setgroups, 0, nullptr), "drop root's groups"));
  TRY(checked(syscall(SYS_setresgid, 0, 0, 0), "change the group"));
  TRY(checked(syscall(SYS_setresuid, 0, 0, 0), "change the user"));
  // If the launcher has died already, hand_over_files fails.
  TRY(checked(prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0), "follow the launcher"));
  TRY(leave_keeper_behind());
  TRY(checked(setsid(), "leave the caller's terminal"));
  umask(022);
  reset_signals();
  TRY(set_up_network());
  TRY(enter_new_root());
  TRY(hand_over_files(board, launcher));

  std::string guest(program::kGuestPath);
  const std::array<char*, 2> arguments{guest.data(), nullptr};
  TRY(confine());
  return checked(execve(guest.c_str(), arguments.data(), &arguments[1]), "execute the guest");
}

Result<void> map_ids(pid_t pid, bool is_root) {
  const auto set = [&](std::string_view name, const std::string& text) {
    return host::write_text(fmt::format("/proc/{}/{}", pid, name).c_str(), text);
  };
  TRY(set("oom_score_adj", "1000"));
  if (!is_root) TRY(set("setgroups", "deny"));
  TRY(set("gid_map", fmt::format("0 {} 1", is_root ? kNobody : getegid())));
  return set("uid_map", fmt::format("0 {} 1", is_root ? kNobody : geteuid()));
}

// The descriptors of hand_over_files, once the guest has been executed.
Outcome<std::vector<UniqueFd>> await_exec(Channel& jail) {
  std::vector<UniqueFd> files;
  for (;;) {
    auto message = jail.receive();
    if (message.failed_with(EPIPE) && !files.empty()) return files;
    if (!message.ok()) return failure("its first process did not answer", message.error());
    if (message->fds.empty()) return Failure{std::string(as_text(message->bytes))};
    files = std::move(message->fds);
  }
}

Outcome<uint64_t> hosts_shared_memory() {
  constexpr std::string_view kLabel = "\nShmem:";
  const UniqueFd file(open("/proc/meminfo", O_RDONLY | O_CLOEXEC));
  TRY(checked(file.get(), "open /proc/meminfo"));
  std::array<std::byte, 4 * kKiB> buffer{};
  TRY(host::read_at(file.get(), buffer, 0).context("cannot read /proc/meminfo"));
  const std::string_view text = as_text(buffer);
  const size_t start = text.find_first_of("0123456789", text.find(kLabel));
  if (start == std::string_view::npos) return Failure{"/proc/meminfo has no Shmem"};
  uint64_t kibibytes = 0;
  std::from_chars(&text[start], &text.back(), kibibytes);
  return kibibytes * kKiB;
}

// Gives why the jail must be cut short, or nothing once it has ended. Machine code of a program's
// own gets past the allowance in subset.cpp, and without a cgroup only the host's total shows that.
Outcome<std::string_view> watch(int process, uint64_t shared_at_start) {
  constexpr uint64_t kMaxGrowth = 512 * kMiB;  // The trees and the allowance come to less.
  constexpr int kSampleMilliseconds = 10;
  using Clock = std::chrono::steady_clock;
  const auto end = Clock::now() + std::chrono::seconds(kTimeLimitSeconds);
  while (host::poll(process, POLLIN, kSampleMilliseconds).value_or(0) == 0) {
    if (Clock::now() >= end) return kOutOfTime;
    if (TRY(hosts_shared_memory()) > shared_at_start + kMaxGrowth) {
      return std::string_view("the host's shared memory grew by over 512 MiB");
    }
  }
  return std::string_view();
}

Outcome<Trace> run_in_jail(const Script& script, bool is_root) {
  constexpr uint64_t kNamespaces = CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWNET |
                                   CLONE_NEWIPC | CLONE_NEWUTS | CLONE_NEWCGROUP;
  const BoardFile board(script);
  const uint64_t shared_at_start = TRY(hosts_shared_memory());
  auto [near, far] = TRY(Channel::create_pair().context("cannot make a channel"));
  const auto pid = static_cast<pid_t>(syscall(SYS_clone, kNamespaces | SIGCHLD, 0, 0, 0, 0));
  TRY(checked(pid, "make user namespaces (see `cordon doctor`)"));
  if (pid == 0) {
    near = Channel();
    const Outcome<void> end = become_director(board, far, is_root);
    ignore(far.send(text_bytes(end.error().message)));  // There is nobody else to tell.
    _exit(1);
  }
  // When pid 1 has been reaped, every process of its namespace has gone.
  const Defer dismiss([pid] {
    kill(pid, SIGKILL);
    host::reap(pid);
  });
  far = Channel();
  const UniqueFd process = host::open_process(pid);
  TRY(map_ids(pid, is_root).context("cannot map its root to an unprivileged user"));
  TRY(near.send(text_bytes("mapped")).context("cannot reach its first process"));
  const std::vector<UniqueFd> files = TRY(await_exec(near));

  const std::string_view overrun = TRY(watch(process.get(), shared_at_start));
  Trace trace = TRY(board.read_trace(files[0].get()));
  if (!trace.has_started) return Failure{"the guest could not start"};
  if (!overrun.empty()) trace.reason = overrun;
  return trace;
}

}  // namespace

Outcome<Trace> run_on_linux(const Script& script, bool is_root) {
  CHECK(script.is_for_comparison);
  Outcome<Trace> trace = run_in_jail(script, is_root);
  if (trace.ok()) return trace;
  return Failure{"--compare runs a program on Linux only in a jail, and has none: " +
                 trace.error().message};
}

}  // namespace cordon::replay
