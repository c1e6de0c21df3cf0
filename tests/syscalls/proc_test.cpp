// What programs read in /proc, /dev and /sys.

#include <sched.h>
#include <sys/auxv.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/statfs.h>
#include <sys/sysmacros.h>
#include <sys/utsname.h>

#include <linux/magic.h>

#include "tests/syscalls/harness.h"

namespace cordon::conformance {
namespace {

using std::to_string;

std::string proc_of(pid_t pid) { return "/proc/" + to_string(pid); }
std::string fd_path(int fd) { return "/proc/self/fd/" + to_string(fd); }
Strings lines_of(const std::string& path) { return split(read_file(path), '\n'); }
long number(const std::string& text, int base = 10) { return strtoul(text.c_str(), nullptr, base); }

bool contains(const Strings& list, const std::string& item) {
  for (const std::string& member : list) {
    if (member == item) return true;
  }
  return false;
}

// The rest of the line that starts with the key, without the blanks between.
std::string value_of(const std::string& path, const std::string& key) {
  for (const std::string& line : lines_of(path)) {
    if (!line.starts_with(key)) continue;
    return line.substr(std::min(line.find_first_not_of(" \t", key.size()), line.size()));
  }
  ADD_FAILURE() << path << " has no " << key;
  return "";
}

std::string status_value(const std::string& key) { return value_of("/proc/self/status", key); }

// Numbered from 1, as in proc(5). The name, field 2, may itself hold spaces and parentheses.
std::string stat_field(pid_t pid, size_t field) {
  const std::string text = read_file(proc_of(pid) + "/stat");
  const Strings rest = split(text.substr(text.rfind(')') + 1), ' ');
  return field - 3 < rest.size() ? rest[field - 3] : "missing";
}

// The columns of the line of maps that covers the address, always six of them.
Strings mapping_at(Argument address) {
  Strings found;
  for (const std::string& line : lines_of("/proc/self/maps")) {
    const long start = number(line, 16), end = number(line.substr(line.find('-') + 1), 16);
    if (start <= address.value && address.value < end) found = split(line, ' ');
  }
  found.resize(6);
  return found;
}

long type_of_file_system(const char* path) {
  struct statfs about {};
  must(sys(SYS_statfs, path, &about));
  return about.f_type;
}

TEST(Proc, SelfNamesTheProcessAndThreadSelfTheThread) {
  const std::string pid = to_string(getpid());
  EXPECT_EQ(type_of_file_system("/proc"), PROC_SUPER_MAGIC);
  const Thread thread([&] {
    EXPECT_EQ(read_link("/proc/self"), pid);
    EXPECT_EQ(read_link("/proc/thread-self"), pid + "/task/" + to_string(gettid()));
  });
}

TEST(Proc, ListsAProcessUntilItIsReaped) {
  const pid_t child = spawn_idle();
  EXPECT_TRUE(contains(list_directory("/proc"), to_string(child)));
  EXPECT_EQ(stat_of(proc_of(child)).st_uid, geteuid());
  const int status = open_file(proc_of(child) + "/status");
  kill(child, SIGKILL);
  wait_for(child);
  EXPECT_FALSE(exists(proc_of(child)));
  char byte = 0;
  EXPECT_THAT(sys(SYS_read, status, &byte, 1), FailsWith(ESRCH));
}

TEST(Proc, ListsThreadsUnderTheirProcessOnly) {
  const Gate finish;
  const Thread thread([&] { finish.wait(); });
  const std::string tid = to_string(thread.tid());
  EXPECT_EQ(list_directory("/proc/self/task").size(), 2);
  EXPECT_TRUE(contains(list_directory("/proc/self/task"), tid));
  EXPECT_FALSE(contains(list_directory("/proc"), tid));
  EXPECT_EQ(status_value("Threads:"), "2");
  EXPECT_EQ(value_of("/proc/self/task/" + tid + "/status", "Tgid:"), to_string(getpid()));
  write_file("/proc/self/task/" + tid + "/comm", "worker");
  EXPECT_EQ(read_file("/proc/self/task/" + tid + "/comm"), "worker\n");
  finish.open();
}

TEST(Proc, AZombieHasFiguresButNoResources) {
  const pid_t child = spawn([] { _exit(7); });
  eventually([&] { return stat_field(child, 3) == "Z"; });
  const std::string directory = proc_of(child);
  EXPECT_EQ(value_of(directory + "/status", "Threads:"), "1");
  EXPECT_EQ(read_file(directory + "/statm"), "0 0 0 0 0 0 0\n");
  EXPECT_EQ(read_file(directory + "/cmdline"), "");
  EXPECT_FALSE(exists(directory + "/fd/2"));
  char target[8];
  EXPECT_THAT(sys(SYS_readlink, directory + "/cwd", target, sizeof target), FailsWith(ENOENT));
  EXPECT_THAT(wait_for(child), ExitsWith(7));
}

TEST(Proc, ALeaderThatHasExitedIsAZombieThatStillCounts) {
  const pid_t child = spawn([] {
    const Thread survivor([] { pause(); });
    sys(SYS_exit, 0);
  });
  eventually([&] { return stat_field(child, 3) == "Z"; });
  EXPECT_EQ(stat_field(child, 20), "2");
  EXPECT_EQ(list_directory(proc_of(child) + "/task").size(), 2);
  EXPECT_EQ(stat_of(proc_of(child) + "/task").st_nlink, 4);
}

TEST(Proc, ChildrenAreListedUnderTheThreadThatMadeThem) {
  const Thread thread([] {
    const pid_t child = spawn_idle();
    EXPECT_EQ(read_file("/proc/thread-self/children"), to_string(child) + " ");
    EXPECT_EQ(read_file("/proc/self/task/" + to_string(getpid()) + "/children"), "");
  });
}

TEST(Proc, NamespaceLinksNameTheirFiles) {
  const struct stat own = stat_of(open_file("/proc/self/ns/uts"));
  EXPECT_EQ(read_link("/proc/self/ns/uts"), "uts:[" + to_string(own.st_ino) + "]");
  const struct stat childs = stat_of(open_file(proc_of(spawn_idle()) + "/ns/uts"));
  EXPECT_EQ(childs.st_dev, own.st_dev);
  EXPECT_EQ(childs.st_ino, own.st_ino);
  EXPECT_NE(stat_of(open_file("/proc/self/ns/pid")).st_ino, own.st_ino);
}

TEST(Proc, OomAdjustmentIsCheckedAndInherited) {
  const int fd = open_file("/proc/self/oom_score_adj", O_WRONLY | O_TRUNC);
  write_all(fd, " 1000\n");
  for (const std::string bad : {"1001", "1x", "\n"}) {
    EXPECT_THAT(sys(SYS_write, fd, bad, bad.size()), FailsWith(EINVAL)) << bad;
  }
  in_child([] { EXPECT_EQ(read_file("/proc/self/oom_score_adj"), "1000\n"); });
}

TEST(Proc, OnlyItsOwnProcessRenamesAThread) {
  const int fd = open_file(proc_of(spawn_idle()) + "/comm", O_WRONLY);
  EXPECT_THAT(sys(SYS_write, fd, "x", 1), FailsWith(EINVAL));
}

TEST(Proc, FilesCanBeReadInPiecesAndRewound) {
  const int fd = open_file("/proc/version");
  std::string pieces;
  for (std::string more; !(more = read_some(fd, 7)).empty();) pieces += more;
  EXPECT_TRUE(pieces.starts_with("Linux version "));
  EXPECT_THAT(sys(SYS_lseek, fd, 0, SEEK_SET), Returns(0));
  EXPECT_THAT(sys(SYS_read, fd, kBadAddress, 1), FailsWith(EFAULT));
  EXPECT_EQ(read_some(fd), pieces);
  EXPECT_THAT(sys(SYS_mkdir, "/proc/self/new", 0755), FailsWith(ENOENT));
}

TEST(ProcSelf, LinksLeadToProgramDirectoryAndRoot) {
  EXPECT_EQ(read_link("/proc/self/exe"), own_path());
  EXPECT_EQ(read_some(open_file("/proc/self/exe"), 4), "\177ELF");
  EXPECT_EQ(read_link("/proc/self/cwd"), current_directory());
  EXPECT_EQ(read_link("/proc/self/root"), "/");
  write_file("/proc/self/cwd/file");
  EXPECT_TRUE(exists("file"));
}

TEST(ProcSelf, FdListsDescriptorsWithItsOwn) {
  const int fd = make_file("file");
  must(sys(SYS_dup2, fd, 50));
  close(fd);
  const Strings listed = list_directory("/proc/self/fd");
  EXPECT_TRUE(contains(listed, "50"));
  EXPECT_TRUE(contains(listed, to_string(fd)));
  EXPECT_FALSE(exists(fd_path(fd)));
}

TEST(ProcSelf, FdLinksFollowRenamesAndDescribeUnnamedFiles) {
  const int fd = make_file("old"), pipe = make_pipe().reader;
  const int socket = must(sys(SYS_socket, AF_UNIX, SOCK_STREAM, 0));
  must(sys(SYS_rename, "old", "new"));
  EXPECT_EQ(read_link(fd_path(fd)), current_directory() + "/new");
  must(sys(SYS_unlink, "new"));
  EXPECT_EQ(read_link(fd_path(fd)), current_directory() + "/new (deleted)");
  EXPECT_EQ(read_link(fd_path(pipe)), "pipe:[" + to_string(stat_of(pipe).st_ino) + "]");
  EXPECT_EQ(read_link(fd_path(socket)), "socket:[" + to_string(stat_of(socket).st_ino) + "]");
  EXPECT_EQ(read_link(fd_path(sys(SYS_eventfd, 0))), "anon_inode:[eventfd]");
  EXPECT_EQ(read_link(fd_path(sys(SYS_memfd_create, "m", 0))), "/memfd:m (deleted)");
  EXPECT_THAT(sys(SYS_open, fd_path(socket), O_RDWR), FailsWith(ENXIO));
}

TEST(ProcSelf, OpeningAnFdLinkMakesANewDescription) {
  const int fd = make_file("file", "abc");
  read_some(fd, 1);
  EXPECT_THAT(sys(SYS_chmod, fd_path(open_file("file", O_PATH)), 0600), Returns(0));
  EXPECT_EQ(stat_of(fd).st_mode, S_IFREG | 0600);
  must(sys(SYS_unlink, "file"));
  EXPECT_EQ(read_file(fd_path(fd)), "abc");
  EXPECT_EQ(read_some(fd), "bc");
  EXPECT_EQ(value_of("/proc/self/fdinfo/" + to_string(fd), "pos:"), "3");
}

PROGRAM(CheckCommandLine) {
  using namespace std::string_literals;
  EXPECT_EQ(read_file("/proc/self/cmdline"), "syscall_tests\0--program=CheckCommandLine\0\0a b\0"s);
  EXPECT_EQ(read_file("/proc/self/environ"), "A=1\0B=2\0"s);
  // Servers retitle themselves by overwriting their arguments.
  program_invocation_name[0] = 'S';
  EXPECT_TRUE(read_file("/proc/self/cmdline").starts_with("Syscall_tests"));
}

TEST(ProcSelf, CommandLineAndEnvironment) {
  in_child([] { exec_program("CheckCommandLine", {"", "a b"}, {"A=1", "B=2"}); });
}

TEST(ProcSelf, Stat) {
  must(sys(SYS_prctl, PR_SET_NAME, "a) b"));
  const pid_t self = getpid();
  EXPECT_TRUE(read_file("/proc/self/stat").starts_with(to_string(self) + " (a) b) R "));
  burn_cpu(40 * kMillisecond);
  EXPECT_EQ(stat_field(self, 4), to_string(getppid()));
  EXPECT_EQ(stat_field(self, 5), to_string(getpgrp()));
  EXPECT_EQ(stat_field(self, 6), to_string(getsid(0)));
  EXPECT_EQ(stat_field(self, 7), "0") << "the terminal";
  EXPECT_GE(number(stat_field(self, 14)) + number(stat_field(self, 15)), 2) << "CPU ticks";
  EXPECT_EQ(stat_field(self, 20), "1") << "threads";
  EXPECT_LE(number(stat_field(self, 22)), now(CLOCK_BOOTTIME) / (10 * kMillisecond)) << "start";
  EXPECT_GT(number(stat_field(self, 23)), 0) << "virtual size";
  EXPECT_NE(stat_field(self, 52), "missing");
  EXPECT_EQ(split(read_file("/proc/self/statm"), ' ').size(), 7);
}

TEST(Proc, StateFollowsTheProcess) {
  const pid_t child = spawn_idle();
  eventually([&] { return stat_field(child, 3) == "S"; });
  kill(child, SIGSTOP);
  eventually([&] { return stat_field(child, 3) == "T"; });
  kill(child, SIGKILL);
  eventually([&] { return stat_field(child, 3) == "Z"; });
  EXPECT_EQ(value_of(proc_of(child) + "/status", "State:"), "Z (zombie)");
  EXPECT_EQ(read_file(proc_of(child) + "/cmdline"), "");
}

TEST(ProcSelf, Status) {
  must(sys(SYS_prctl, PR_SET_NAME, "name"));
  block_signals(bit(SIGUSR1));
  kill(getpid(), SIGUSR1);
  catch_signal(SIGTERM);
  EXPECT_EQ(status_value("Name:"), "name");
  EXPECT_EQ(status_value("Umask:"), "0022");
  EXPECT_EQ(status_value("Pid:"), to_string(getpid()));
  EXPECT_EQ(status_value("PPid:"), to_string(getppid()));
  EXPECT_EQ(status_value("TracerPid:"), "0");
  EXPECT_EQ(split(status_value("Uid:"), '\t'), Strings(4, to_string(getuid())));
  EXPECT_EQ(split(status_value("Gid:"), '\t'), Strings(4, to_string(getgid())));
  EXPECT_EQ(status_value("SigBlk:"), "0000000000000200");
  EXPECT_EQ(status_value("ShdPnd:"), "0000000000000200");
  EXPECT_NE(number(status_value("SigCgt:"), 16) & bit(SIGTERM), 0);
  EXPECT_EQ(number(status_value("CapEff:"), 16), capabilities().effective);
}

TEST(ProcSelf, MemoryFiguresFollowUse) {
  const long size = number(status_value("VmSize:")), resident = number(status_value("VmRSS:"));
  memset(map_pages(4096), 1, 4096 * kPage);
  EXPECT_GE(number(status_value("VmSize:")) - size, 16 << 10);
  EXPECT_GE(number(status_value("VmRSS:")) - resident, 8 << 10);
  EXPECT_TRUE(status_value("VmRSS:").ends_with(" kB"));
}

TEST(ProcSelf, MapsDescribesEachMapping) {
  const char* view = map_pages(1, PROT_READ, MAP_SHARED, make_file("file"), 2 * kPage);
  const Strings file = mapping_at(view);
  EXPECT_EQ(number(file[0], 16), Argument(view).value);
  EXPECT_EQ(file[1], "r--s");
  EXPECT_EQ(file[2], "00002000");
  EXPECT_EQ(file[5], current_directory() + "/file");
  const Strings anonymous = mapping_at(map_pages(1, PROT_NONE));
  EXPECT_EQ(Strings(anonymous.begin() + 1, anonymous.end()),
            (Strings{"---p", "00000000", "00:00", "0", ""}));
  EXPECT_EQ(mapping_at(&file)[5], "[stack]");
  EXPECT_EQ(mapping_at(getauxval(AT_SYSINFO_EHDR))[5], "[vdso]");
  EXPECT_EQ(mapping_at(getauxval(AT_ENTRY))[1], "r-xp");
}

// glibc works this out from /proc/self/maps and the stack limit, and runtimes depend on it.
TEST(ProcSelf, MapsLocatesTheMainStack) {
  pthread_attr_t attributes;
  ASSERT_EQ(pthread_getattr_np(pthread_self(), &attributes), 0);
  void* base = nullptr;
  size_t size = 0;
  pthread_attr_getstack(&attributes, &base, &size);
  EXPECT_LT(size_t(Argument(&base).value - Argument(base).value), size);
  EXPECT_GT(size, 1 << 19);
}

TEST(ProcSelf, LimitsAndAuxv) {
  const rlimit limit{30, 40};
  must(sys(SYS_setrlimit, RLIMIT_NOFILE, &limit));
  EXPECT_EQ(split(value_of("/proc/self/limits", "Max open files"), ' '),
            (Strings{"30", "40", "files"}));
  const uint64_t page_size[] = {AT_PAGESZ, kPage};
  const std::string entry(reinterpret_cast<const char*>(page_size), sizeof page_size);
  EXPECT_EQ(read_file("/proc/self/auxv").find(entry) % sizeof page_size, 0);
}

TEST(ProcSelf, MountTablesIncludeProc) {
  Strings mounts, infos;
  for (const std::string& line : lines_of("/proc/self/mounts")) {
    const Strings columns = split(line, ' ');
    ASSERT_GE(columns.size(), 5) << line;
    mounts.push_back(columns[1] + " " + columns[2]);
  }
  for (const std::string& line : lines_of("/proc/self/mountinfo")) {
    const size_t dash = line.find(" - ");
    ASSERT_NE(dash, std::string::npos) << line;
    const Strings columns = split(line.substr(0, dash), ' ');
    ASSERT_GE(columns.size(), 6) << line;
    infos.push_back(columns[4] + " " + split(line.substr(dash + 3), ' ').at(0));
  }
  EXPECT_TRUE(contains(mounts, "/proc proc"));
  EXPECT_TRUE(contains(infos, "/proc proc"));
  EXPECT_EQ(read_link("/proc/mounts"), "self/mounts");
}

TEST(Proc, HidesTheSecretsOfOtherUsers) {
  const pid_t other = spawn_idle();
  become(kAlice);
  char target[64];
  EXPECT_THAT(sys(SYS_open, proc_of(other) + "/environ", O_RDONLY), FailsWith(EACCES));
  EXPECT_THAT(sys(SYS_readlink, proc_of(other) + "/cwd", target, 64), FailsWith(EACCES));
}

TEST(ProcSystem, Memory) {
  const long total = number(value_of("/proc/meminfo", "MemTotal:"));
  EXPECT_GT(total, 1024);
  for (const char* key : {"MemFree:", "MemAvailable:", "Buffers:", "Cached:"}) {
    EXPECT_TRUE(value_of("/proc/meminfo", key).ends_with(" kB")) << key;
    EXPECT_LE(number(value_of("/proc/meminfo", key)), total) << key;
  }
}

TEST(ProcSystem, ProcessorsAreCountedAlikeEverywhere) {
  long online = 0, described = 0, accounted = 0;
  for (const std::string& range : split(read_file("/sys/devices/system/cpu/online"), ',')) {
    online += number(range.substr(range.find('-') + 1)) - number(range) + 1;
  }
  for (const std::string& line : lines_of("/proc/cpuinfo"))
    described += line.starts_with("processor");
  for (const std::string& line : lines_of("/proc/stat")) accounted += line.starts_with("cpu");
  EXPECT_EQ(described, online);
  EXPECT_EQ(accounted, online + 1);
  cpu_set_t allowed{};
  must(sys(SYS_sched_getaffinity, 0, sizeof allowed, &allowed));
  EXPECT_LE(CPU_COUNT(&allowed), online);
  EXPECT_TRUE(contains(split(value_of("/proc/cpuinfo", "flags"), ' '), "sse2"));
}

TEST(ProcSystem, UptimeBootTimeAndLoad) {
  const long before = now(CLOCK_BOOTTIME) / kSecond;
  const long uptime = number(read_file("/proc/uptime"));
  EXPECT_GE(uptime, before);
  EXPECT_LE(uptime, now(CLOCK_BOOTTIME) / kSecond);
  EXPECT_NEAR(number(value_of("/proc/stat", "btime")) + uptime, time(nullptr), 30);
  EXPECT_EQ(split(read_file("/proc/loadavg"), ' ').size(), 5);
}

TEST(ProcSystem, KernelSettings) {
  utsname name{};
  must(sys(SYS_uname, &name));
  EXPECT_EQ(lines_of("/proc/sys/kernel/osrelease"), Strings{name.release});
  EXPECT_EQ(lines_of("/proc/sys/kernel/hostname"), Strings{name.nodename});
  EXPECT_GT(number(read_file("/proc/sys/kernel/pid_max")), getpid());
  EXPECT_GE(number(read_file("/proc/sys/kernel/cap_last_cap")), CAP_CHECKPOINT_RESTORE);
  EXPECT_EQ(read_file("/proc/sys/kernel/random/boot_id").size(), 37);
  EXPECT_NE(read_file("/proc/sys/kernel/random/uuid"), read_file("/proc/sys/kernel/random/uuid"));
  EXPECT_TRUE(contains(lines_of("/proc/filesystems"), "nodev\ttmpfs"));
}

TEST(Dev, DevicesHaveTheirNumbers) {
  const struct {
    const char* path;
    unsigned major, minor;
  } devices[] = {{"/dev/null", 1, 3},   {"/dev/zero", 1, 5},    {"/dev/full", 1, 7},
                 {"/dev/random", 1, 8}, {"/dev/urandom", 1, 9}, {"/dev/tty", 5, 0}};
  for (const auto& device : devices) {
    EXPECT_EQ(stat_of(device.path).st_mode, S_IFCHR | 0666) << device.path;
    EXPECT_EQ(stat_of(device.path).st_rdev, makedev(device.major, device.minor)) << device.path;
  }
  EXPECT_EQ(type_of_file_system("/dev/pts"), DEVPTS_SUPER_MAGIC);
}

TEST(Dev, NullSwallowsWithoutLooking) {
  const int fd = open_file("/dev/null", O_RDWR | O_TRUNC);
  EXPECT_EQ(read_some(fd), "");
  EXPECT_THAT(sys(SYS_write, fd, kBadAddress, 5), Returns(5));
  EXPECT_THAT(sys(SYS_lseek, fd, 5, SEEK_SET), Returns(0));
  EXPECT_EQ(readiness(fd), POLLIN | POLLOUT);
  EXPECT_THAT(sys(SYS_mmap, 0, kPage, PROT_READ, MAP_PRIVATE, fd, 0), FailsWith(ENODEV));
  EXPECT_THAT(sys(SYS_ftruncate, fd, 0), FailsWith(EINVAL));
}

TEST(Dev, ZeroIsReadAndMapped) {
  const int fd = open_file("/dev/zero", O_RDWR);
  std::string bytes = pattern(100'000);
  EXPECT_THAT(sys(SYS_read, fd, bytes.data(), bytes.size()), Returns(bytes.size()));
  EXPECT_EQ(bytes.find_first_not_of('\0'), std::string::npos);
  EXPECT_THAT(sys(SYS_read, fd, kBadAddress, 1), FailsWith(EFAULT));
  EXPECT_THAT(sys(SYS_write, fd, "x", 1), Returns(1));
  char* common = map_pages(1, PROT_READ | PROT_WRITE, MAP_SHARED, fd);
  char* own = map_pages(1, PROT_READ | PROT_WRITE, MAP_PRIVATE, fd);
  in_child([&] { *common = *own = 'x'; });
  EXPECT_EQ(*common, 'x');
  EXPECT_EQ(*own, 0);
  EXPECT_EQ(*map_pages(1, PROT_READ, MAP_SHARED, fd), 0);
}

TEST(Dev, FullHasNoSpace) {
  const int fd = open_file("/dev/full", O_RDWR);
  EXPECT_THAT(sys(SYS_write, fd, "x", 1), FailsWith(ENOSPC));
  EXPECT_EQ(read_some(fd, 2), std::string(2, '\0'));
}

TEST(Dev, RandomNeverRepeats) {
  for (const char* path : {"/dev/urandom", "/dev/random"}) {
    const int fd = open_file(path);
    EXPECT_EQ(read_some(fd, 256).size(), 256);
    EXPECT_NE(read_some(fd, 16), read_some(fd, 16));
    EXPECT_THAT(sys(SYS_read, fd, kBadAddress, 1), FailsWith(EFAULT));
  }
}

// As in a shell's process substitution.
TEST(Dev, FdAndStdinReopenAPipe) {
  const Pipe pipe = make_pipe();
  write_file("/dev/fd/" + to_string(pipe.writer), "abc");
  close(pipe.writer);
  must(sys(SYS_dup2, pipe.reader, STDIN_FILENO));
  EXPECT_EQ(read_file("/dev/stdin"), "abc");
}

TEST(Dev, ShmIsATmpfsOpenToAll) {
  EXPECT_EQ(type_of_file_system("/dev/shm"), TMPFS_MAGIC);
  EXPECT_EQ(stat_of("/dev/shm/").st_mode, S_IFDIR | 01777);
  const int fd = open_file("/dev/shm", O_TMPFILE | O_RDWR);
  write_all(fd, "abc");
  EXPECT_STREQ(map_pages(1, PROT_READ, MAP_SHARED, fd), "abc");
}

TEST(ProcFiles, SomeHaveAnEndToSeek) {
  EXPECT_THAT(sys(SYS_lseek, open_file("/proc/self/cmdline"), 0, SEEK_END), Returns(0));
  EXPECT_THAT(sys(SYS_lseek, open_file("/proc/self"), 0, SEEK_END), Succeeds());
  EXPECT_THAT(sys(SYS_lseek, open_file("/proc/self/status"), 0, SEEK_END), FailsWith(EINVAL));
}

TEST(Devices, RefuseDirectTransfers) {
  EXPECT_THAT(sys(SYS_fcntl, open_file("/dev/null"), F_SETFL, O_DIRECT), FailsWith(EINVAL));
}

}  // namespace
}  // namespace cordon::conformance
