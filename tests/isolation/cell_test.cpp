// What a Cell holds back by itself, with no seccomp filter. Everything that a child reaches for was
// made by the test.

#include "platform/jail/cell.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <sched.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include <gtest/gtest.h>

#include "platform/base/channel.h"
#include "platform/base/function_ref.h"
#include "platform/jail/capabilities.h"
#include "platform/jail/probe.h"

namespace cordon::jail {
namespace {

enum class Layers { kWithNamespaces, kLandlockAlone };

class CellTest : public testing::TestWithParam<Layers> {
 protected:
  void SetUp() override {
    if (with_namespaces() ? !probe_namespaces().ok() : !landlock_abi().ok()) {
      GTEST_SKIP() << "this host lacks that layer";
    }
    ASSERT_NE(mkdtemp(top_.data()), nullptr);
    for (const char* name : kDirectories) {
      ASSERT_EQ(mkdir((top_ + name).c_str(), 0700), 0);
      ASSERT_EQ(mknod((top_ + name + "/file").c_str(), S_IFREG | 0600, 0), 0);
    }
  }

  void TearDown() override {
    for (const char* name : kDirectories) {
      unlink((top_ + name + "/file").c_str());
      rmdir((top_ + name).c_str());
    }
    rmdir(top_.c_str());
  }

  static bool with_namespaces() { return GetParam() == Layers::kWithNamespaces; }

  // The errno of a call made inside a cell, or 0 if it worked.
  int error_of(FunctionRef<int64_t()> call) {
    constexpr int kNotConfined = 255;
    const int namespaces = CLONE_NEWPID | (geteuid() == 0 && can_mount() ? 0 : CLONE_NEWUSER);
    const auto child = static_cast<pid_t>(
        syscall(SYS_clone, SIGCHLD | (with_namespaces() ? namespaces : 0), 0, 0, 0, 0));
    if (child == 0) _exit(!confine().ok() ? kNotConfined : call() < 0 ? errno : 0);
    int status = 0;
    EXPECT_EQ(waitpid(child, &status, 0), child);
    EXPECT_TRUE(WIFEXITED(status) && WEXITSTATUS(status) != kNotConfined);
    return WEXITSTATUS(status);
  }

  std::string top_ = testing::TempDir() + "cordon-cell-XXXXXX";
  Network network_ = Network::kNone;
  UniqueFd readable_;
  UniqueFd writable_;

 private:
  static constexpr std::array kDirectories{"/readable", "/writable", "/other"};

  // Whether this process has CAP_SYS_ADMIN: without it the error is EPERM.
  static bool can_mount() { return syscall(SYS_fsopen, nullptr, 0) < 0 && errno == EFAULT; }

  Outcome<void> confine() {
    if (!with_namespaces()) TRY(drop_capabilities(0).context("drop"));
    Cell cell = TRY(Cell::enter(network_));
    readable_ = TRY(cell.admit(top_ + "/readable", Access::kRead).context("admit"));
    writable_ = TRY(cell.admit(top_ + "/writable", Access::kReadWrite).context("admit"));
    return std::move(cell).lock();
  }
};

TEST_P(CellTest, AdmittedTreesGiveTheirAccessAndNoMore) {
  EXPECT_EQ(error_of([&] { return openat(readable_.get(), "file", O_RDONLY); }), 0);
  EXPECT_EQ(error_of([&] { return openat(writable_.get(), "file", O_RDWR | O_TRUNC); }), 0);
  const int refusal = with_namespaces() ? EROFS : EACCES;
  EXPECT_EQ(error_of([&] { return openat(readable_.get(), "file", O_WRONLY | O_TRUNC); }), refusal);
  EXPECT_EQ(error_of([&] { return unlinkat(readable_.get(), "file", 0); }), refusal);
}

TEST_P(CellTest, OtherFilesAreOutOfReach) {
  const int refusal = with_namespaces() ? ENOENT : EACCES;
  EXPECT_EQ(error_of([&] { return open((top_ + "/other/file").c_str(), O_RDONLY); }), refusal);
  EXPECT_EQ(error_of([&] { return openat(writable_.get(), "../other/file", O_RDONLY); }), refusal);
}

TEST_P(CellTest, TheParentsMemoryIsOutOfReach) {
  const pid_t parent = getpid();
  char byte = 0;
  const iovec both{&byte, 1};
  EXPECT_EQ(error_of([&] { return process_vm_readv(parent, &both, 1, &both, 1, 0); }),
            with_namespaces() ? ESRCH : EPERM);
}

TEST_P(CellTest, TheParentsSignalsAndAbstractSocketsAreOutOfReach) {
  if (!with_namespaces() && *landlock_abi() < 6) GTEST_SKIP() << "this Landlock has no scopes";
  const pid_t parent = getpid();
  EXPECT_EQ(error_of([&] { return kill(parent, 0); }), with_namespaces() ? ESRCH : EPERM);

  sockaddr_un name{.sun_family = AF_UNIX};
  top_.copy(name.sun_path + 1, sizeof name.sun_path - 1);
  const auto* address = reinterpret_cast<const sockaddr*>(&name);
  const UniqueFd listener(socket(AF_UNIX, SOCK_STREAM, 0));
  ASSERT_EQ(bind(listener.get(), address, sizeof name), 0);
  ASSERT_EQ(listen(listener.get(), 1), 0);
  EXPECT_EQ(
      error_of([&] { return connect(socket(AF_UNIX, SOCK_STREAM, 0), address, sizeof name); }),
      with_namespaces() ? ECONNREFUSED : EPERM);
}

TEST_P(CellTest, TheHostsNetworkIsReachedOnlyIfItIsKept) {
  sockaddr_in name{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  auto* address = reinterpret_cast<sockaddr*>(&name);
  socklen_t size = sizeof name;
  const UniqueFd listener(socket(AF_INET, SOCK_STREAM, 0));
  ASSERT_EQ(bind(listener.get(), address, size), 0);
  ASSERT_EQ(listen(listener.get(), 1), 0);
  ASSERT_EQ(getsockname(listener.get(), address, &size), 0);
  const auto call = [&] { return connect(socket(AF_INET, SOCK_STREAM, 0), address, size); };

  const bool landlock_knows_tcp = landlock_abi().value_or(0) >= 4;
  if (landlock_knows_tcp || with_namespaces()) {
    EXPECT_EQ(error_of(call), landlock_knows_tcp ? EACCES : ENETUNREACH);
  }
  network_ = Network::kHost;
  EXPECT_EQ(error_of(call), 0);
  if (landlock_knows_tcp) {
    EXPECT_EQ(error_of([&] { return bind(socket(AF_INET, SOCK_STREAM, 0), address, size); }),
              EACCES);
  }
}

TEST_P(CellTest, KeepingTheHostsNetworkOpensNothingElse) {
  network_ = Network::kHost;
  EXPECT_EQ(error_of([&] { return open((top_ + "/other/file").c_str(), O_RDONLY); }),
            with_namespaces() ? ENOENT : EACCES);
  if (!with_namespaces() && *landlock_abi() < 6) return;
  const pid_t parent = getpid();
  EXPECT_EQ(error_of([&] { return kill(parent, 0); }), with_namespaces() ? ESRCH : EPERM);
}

INSTANTIATE_TEST_SUITE_P(, CellTest,
                         testing::Values(Layers::kWithNamespaces, Layers::kLandlockAlone),
                         [](const auto& test) {
                           return test.param == Layers::kWithNamespaces ? "WithNamespaces"
                                                                        : "LandlockAlone";
                         });

// The sentry's filter cannot see sendmsg's address, and relies on this.
TEST(Channel, CannotSendToAnAddress) {
  const UniqueFd bystander(socket(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK, 0));
  sockaddr_un name{.sun_family = AF_UNIX};
  auto* address = reinterpret_cast<sockaddr*>(&name);
  socklen_t size = sizeof name;
  ASSERT_EQ(bind(bystander.get(), address, sizeof name.sun_family), 0);  // The host picks a name.
  ASSERT_EQ(getsockname(bystander.get(), address, &size), 0);

  const auto pair = Channel::create_pair();
  char byte = 'x';
  sendto(pair->first.fd(), &byte, 1, 0, address, size);
  EXPECT_EQ(recv(bystander.get(), &byte, 1, 0), -1);
  EXPECT_EQ(recv(pair->second.fd(), &byte, 1, MSG_DONTWAIT), 1);
}

// The gateway's filter cannot see connect's address, and relies on this.
TEST(Channel, CannotConnectAgain) {
  const UniqueFd bystander(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0));
  sockaddr_un name{.sun_family = AF_UNIX};
  auto* address = reinterpret_cast<sockaddr*>(&name);
  socklen_t size = sizeof name;
  ASSERT_EQ(bind(bystander.get(), address, sizeof name.sun_family), 0);
  ASSERT_EQ(listen(bystander.get(), 1), 0);
  ASSERT_EQ(getsockname(bystander.get(), address, &size), 0);

  auto [near, far] = Channel::create_pair().take();
  EXPECT_EQ(connect(near.fd(), address, size), -1);
  far = {};
  EXPECT_TRUE(near.send({}).failed_with(EPIPE));
  const sockaddr nowhere{.sa_family = AF_UNSPEC};
  EXPECT_EQ(connect(near.fd(), &nowhere, sizeof nowhere), -1);
  EXPECT_EQ(connect(near.fd(), address, size), -1);
  EXPECT_EQ(accept(bystander.get(), nullptr, nullptr), -1);
}

}  // namespace
}  // namespace cordon::jail
