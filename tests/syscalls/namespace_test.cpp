// User, pid, UTS, IPC and network namespaces.

#include <netinet/in.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/ipc.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/utsname.h>

#include <linux/nsfs.h>

#include "tests/syscalls/harness.h"
#include "tests/syscalls/namespaces.h"

namespace cordon::conformance {
namespace {

constexpr long kOverflowId = 65534;

std::string host_name() {
  utsname name{};
  must(sys(SYS_uname, &name));
  return name.nodename;
}

TEST(UserNamespace, HasNoIdsUntilTheyAreMappedOnce) {
  enter_namespaces(0);
  write_file("file");
  must(sys(SYS_unshare, CLONE_NEWUSER));
  EXPECT_THAT(sys(SYS_getuid), Returns(kOverflowId));
  EXPECT_EQ(stat_of("file").st_uid, kOverflowId);
  EXPECT_THAT(sys(SYS_setuid, 0), FailsWith(EINVAL));
  EXPECT_THAT(sys(SYS_unshare, CLONE_NEWUSER), FailsWith(EPERM));

  const int map = open_file("/proc/self/uid_map", O_WRONLY);
  EXPECT_THAT(sys(SYS_write, map, "7 0 0", 5), FailsWith(EINVAL));
  EXPECT_THAT(sys(SYS_write, map, "7 1 1", 5), FailsWith(EPERM));
  EXPECT_THAT(sys(SYS_write, map, "7 0 1", 5), Returns(5));
  EXPECT_FALSE(write_setting("/proc/self/uid_map", "8 0 1"));
  EXPECT_THAT(sys(SYS_getuid), Returns(7));
  EXPECT_EQ(stat_of("file").st_uid, 7);
  EXPECT_EQ(read_file("/proc/self/uid_map"), "         7          0          1\n");
  EXPECT_THAT(sys(SYS_chown, "file", 0, -1), FailsWith(EINVAL));
}

TEST(UserNamespace, ItsCapabilitiesStopAtItsEdge) {
  const std::string name = host_name();
  enter_namespaces(0);
  must(sys(SYS_unshare, CLONE_NEWUSER));
  EXPECT_NE(capabilities().effective, 0);
  EXPECT_THAT(sys(SYS_sethostname, name, name.size()), FailsWith(EPERM));
  EXPECT_THAT(sys(SYS_mount, "none", ".", "tmpfs", 0, nullptr), FailsWith(EPERM));
  EXPECT_THAT(sys(SYS_mknod, "device", S_IFCHR | 0600, 0x103), FailsWith(EPERM));
  EXPECT_THAT(sys(SYS_setgroups, 0, nullptr), FailsWith(EPERM));
}

TEST(UserNamespace, RootThereHasNoPowerOverAnotherUsersFile) {
  need_capability(CAP_CHOWN);
  write_file("file", "", 0600);
  need(sys(SYS_chown, "file", kAlice, kAlice) == 0, "a second user");
  enter_namespaces(0);
  EXPECT_THAT(sys(SYS_open, "file", O_RDONLY), FailsWith(EACCES));
  EXPECT_THAT(sys(SYS_chmod, "file", 0644), FailsWith(EPERM));
  EXPECT_THAT(sys(SYS_chown, "file", 0, 0), FailsWith(EPERM));
}

TEST(UserNamespace, IsRefusedToThreadsAndInAChroot) {
  enter_namespaces(0);
  {
    const Gate gate;
    const Thread thread([&] { gate.wait(); });
    EXPECT_THAT(sys(SYS_unshare, CLONE_NEWUSER), FailsWith(EINVAL));
    gate.open();
  }
  in_child([] {
    must(sys(SYS_chroot, "."));
    EXPECT_THAT(sys(SYS_unshare, CLONE_NEWUSER), FailsWith(EPERM));
  });
}

TEST(PidNamespace, ItsFirstProcessIsOneAndSeesNobodyOutside) {
  const pid_t outer = getpid();
  enter_namespaces(CLONE_NEWPID | CLONE_NEWNS);
  EXPECT_THAT(sys(SYS_getpid), Returns(outer));
  in_child([&] {
    EXPECT_THAT(sys(SYS_getpid), Returns(1));
    EXPECT_THAT(sys(SYS_getppid), Returns(0));
    EXPECT_THAT(sys(SYS_getpgid, 0), Returns(0));
    EXPECT_THAT(sys(SYS_kill, -1, 0), FailsWith(ESRCH));
    EXPECT_THAT(sys(SYS_kill, 1, SIGKILL), Returns(0));
    EXPECT_NE(read_link("/proc/self"), "1");
    const long child = must(sys(SYS_fork));
    if (child == 0) _exit(static_cast<int>(sys(SYS_getppid)));
    EXPECT_EQ(child, 2);
    EXPECT_THAT(wait_for(2), ExitsWith(1));
    make_directory("proc");
    if (sys(SYS_mount, "proc", "proc", "proc", 0, nullptr) == 0) {
      EXPECT_EQ(read_link("proc/self"), "1");
    }
  });
  EXPECT_THAT(sys(SYS_fork), FailsWith(ENOMEM));
}

TEST(PidNamespace, OnlyAnOuterKillEndsItsFirstProcessAndThatEndsTheRest) {
  enter_namespaces(CLONE_NEWPID);
  const Pipe alive = make_pipe();
  const pid_t first = spawn([&] {
    block_signals(bit(SIGUSR1));
    if (must(sys(SYS_fork)) != 0) {
      write_all(alive.writer, "1");
      EXPECT_EQ(take_signal(SIGUSR1).si_pid, 0);
      write_all(alive.writer, "2");
    }
    for (;;) pause();
  });
  close(alive.writer);
  EXPECT_EQ(read_some(alive.reader), "1");
  const std::string status = read_file("/proc/" + std::to_string(first) + "/status");
  EXPECT_NE(status.find("\t" + std::to_string(first) + "\t1\nNSpid"), std::string::npos) << status;
  must(sys(SYS_kill, first, SIGTERM));
  must(sys(SYS_kill, first, SIGUSR1));
  EXPECT_EQ(read_some(alive.reader), "2");
  must(sys(SYS_kill, first, SIGKILL));
  EXPECT_THAT(wait_for(first), DiesOf(SIGKILL));
  EXPECT_EQ(read_some(alive.reader), "");
}

TEST(PidNamespace, CredentialsOnASocketAreTheReceiversOwnNumbers) {
  enter_namespaces(CLONE_NEWPID);
  const sockaddr_un address{AF_UNIX, "socket"};
  const long listener = must(sys(SYS_socket, AF_UNIX, SOCK_STREAM, 0));
  must(sys(SYS_bind, listener, &address, sizeof address));
  must(sys(SYS_listen, listener, 1));
  const auto peer_of = [](long fd) {
    ucred peer{};
    socklen_t size = sizeof peer;
    must(sys(SYS_getsockopt, fd, SOL_SOCKET, SO_PEERCRED, &peer, &size));
    return peer.pid;
  };
  const pid_t child = spawn([&] {
    const long fd = must(sys(SYS_socket, AF_UNIX, SOCK_STREAM, 0));
    must(sys(SYS_connect, fd, &address, sizeof address));
    EXPECT_EQ(peer_of(fd), 0);
  });
  EXPECT_EQ(peer_of(must(sys(SYS_accept, listener, nullptr, nullptr))), child);
  EXPECT_THAT(wait_for(child), ExitsWith(0));
}

TEST(Setns, GoesBackToAnEarlierNamespace) {
  enter_namespaces(CLONE_NEWIPC);
  must(sys(SYS_sethostname, "first", 5));
  const long queue = must(sys(SYS_msgget, 77, IPC_CREAT | 0600));
  const int uts = open_file("/proc/self/ns/uts");
  const int ipc = open_file("/proc/self/ns/ipc");
  must(sys(SYS_unshare, CLONE_NEWUTS | CLONE_NEWIPC));
  EXPECT_EQ(host_name(), "first");
  must(sys(SYS_sethostname, "second", 6));
  EXPECT_THAT(sys(SYS_msgget, 77, 0), FailsWith(ENOENT));
  EXPECT_NE(stat_of(open_file("/proc/self/ns/uts")).st_ino, stat_of(uts).st_ino);

  EXPECT_THAT(sys(SYS_setns, uts, CLONE_NEWIPC), FailsWith(EINVAL));
  EXPECT_THAT(sys(SYS_setns, open_file("."), 0), FailsWith(EINVAL));
  EXPECT_THAT(sys(SYS_setns, open_file("/proc/self/ns/user"), 0), FailsWith(EINVAL));
  EXPECT_THAT(sys(SYS_setns, uts, CLONE_NEWUTS), Returns(0));
  EXPECT_THAT(sys(SYS_setns, ipc, 0), Returns(0));
  EXPECT_EQ(host_name(), "first");
  EXPECT_THAT(sys(SYS_msgget, 77, 0), Returns(queue));
  drop_capabilities();
  EXPECT_THAT(sys(SYS_setns, uts, 0), FailsWith(EPERM));
}

TEST(NamespaceFile, KnowsItsKindAndItsOwner) {
  enter_namespaces(0);
  const int uts = open_file("/proc/self/ns/uts");
  EXPECT_THAT(sys(SYS_ioctl, uts, NS_GET_NSTYPE), Returns(CLONE_NEWUTS));
  EXPECT_THAT(sys(SYS_ioctl, uts, NS_GET_PARENT), FailsWith(EINVAL));
  const int owner = must(sys(SYS_ioctl, uts, NS_GET_USERNS));
  EXPECT_EQ(stat_of(owner).st_ino, stat_of(open_file("/proc/self/ns/user")).st_ino);
  EXPECT_THAT(sys(SYS_ioctl, owner, NS_GET_PARENT), FailsWith(EPERM));
}

TEST(NetworkNamespace, HasItsOwnPortsAndAbstractNames) {
  enter_namespaces(CLONE_NEWNET);
  const sockaddr_un name{AF_UNIX, "\0name"};
  const sockaddr_in port{AF_INET, htons(8000)};
  for (int round = 0; round < 2; ++round) {
    EXPECT_THAT(sys(SYS_bind, must(sys(SYS_socket, AF_UNIX, SOCK_DGRAM, 0)), &name, sizeof name),
                Returns(0));
    EXPECT_THAT(sys(SYS_bind, must(sys(SYS_socket, AF_INET, SOCK_DGRAM, 0)), &port, sizeof port),
                Returns(0));
    EXPECT_THAT(sys(SYS_bind, must(sys(SYS_socket, AF_INET, SOCK_DGRAM, 0)), &port, sizeof port),
                FailsWith(EADDRINUSE));
    must(sys(SYS_unshare, CLONE_NEWNET));
  }
}

TEST(Unshare, GivesAThreadItsOwnDirectoryAndDescriptors) {
  make_directory("inner");
  const int fd = make_file("file");
  Thread([&] {
    must(sys(SYS_unshare, CLONE_FS | CLONE_FILES));
    must(sys(SYS_chdir, "inner"));
    must(sys(SYS_close, fd));
  }).join();
  EXPECT_TRUE(exists("inner"));
  EXPECT_THAT(sys(SYS_fcntl, fd, F_GETFD), Succeeds());
  EXPECT_THAT(sys(SYS_unshare, CLONE_VFORK), FailsWith(EINVAL));
}

TEST(NetworkNamespace, CarriesItsOwnTrafficBesideAnother) {
  enter_namespaces(CLONE_NEWNET);
  const sockaddr_in port{AF_INET, htons(8000), {htonl(INADDR_LOOPBACK)}};
  std::vector<Pipe> connections;
  for (int round = 0; round < 3; ++round) {
    must(raise_loopback() ? 0 : -EPERM);
    const int listener = must(sys(SYS_socket, AF_INET, SOCK_STREAM, 0));
    const int client = must(sys(SYS_socket, AF_INET, SOCK_STREAM, 0));
    must(sys(SYS_bind, listener, &port, sizeof port));
    must(sys(SYS_listen, listener, 1));
    must(sys(SYS_connect, client, &port, sizeof port));
    connections.push_back({static_cast<int>(must(sys(SYS_accept, listener, 0, 0))), client});
    must(sys(SYS_unshare, CLONE_NEWNET));
  }
  for (const auto [reader, writer] : connections) write_all(writer, std::to_string(reader));
  for (const auto [reader, writer] : connections)
    EXPECT_EQ(read_some(reader), std::to_string(reader));
}

TEST(NetworkNamespace, ProcShowsThatOfItsProcess) {
  enter_namespaces(CLONE_NEWNET);
  const sockaddr_un name{AF_UNIX, "\0outer"};
  must(sys(SYS_bind, must(sys(SYS_socket, AF_UNIX, SOCK_DGRAM, 0)), &name, 8));
  const std::string outer = "/proc/" + std::to_string(spawn_idle());
  must(sys(SYS_unshare, CLONE_NEWNET));
  EXPECT_NE(read_file(outer + "/net/unix").find("@outer"), std::string::npos);
  EXPECT_EQ(read_file("/proc/self/net/unix").find("@outer"), std::string::npos);
}

TEST(Setns, IntoAnotherUsersNamespaceClosesTheProcess) {
  need_capability(CAP_SETUID);
  need_capability(CAP_SYS_ADMIN);
  const Pipe news = make_pipe();
  const pid_t owner = spawn([&] {
    become(kAlice);
    write_all(news.writer, sys(SYS_unshare, CLONE_NEWUSER) == 0 ? "y" : "n");
    pause();
  });
  need(read_some(news.reader) == "y", "user namespaces");
  must(sys(SYS_setns, open_file("/proc/" + std::to_string(owner) + "/ns/user"), 0));
  EXPECT_NE(sys(SYS_prctl, PR_GET_DUMPABLE), 1);
}

TEST(UserNamespace, DoesNotOpenAProgramThatCannotBeRead) {
  need_capability(CAP_SETUID);
  write_file("sleep", read_file("/bin/sleep"), 0711);
  write_file("starter", read_file("/bin/sh"), 0755);
  must(sys(SYS_chmod, ".", 0755));
  become(kAlice);
  need(status_of([] { _exit(sys(SYS_unshare, CLONE_NEWUSER) != 0); }) == 0, "user namespaces");
  const pid_t child = spawn([] {
    must(sys(SYS_unshare, CLONE_NEWUSER));
    must(execute("starter", {"sh", "-c", "exec ./sleep 1000"}));
  });
  const std::string directory = "/proc/" + std::to_string(child);
  eventually([&] { return read_file(directory + "/comm") == "sleep\n"; });
  EXPECT_THAT(sys(SYS_open, directory + "/mem", O_RDONLY), FailsWith(EACCES));
}

}  // namespace
}  // namespace cordon::conformance
