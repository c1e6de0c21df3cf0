// The monitor's process, seen from the host while the puppet runs.
#include <filesystem>
#include <set>

#include "platform/jail/probe.h"
#include "tests/microvm/harness.h"

namespace cordon::microvm::test {
namespace {

namespace fs = std::filesystem;

class Jail : public testing::Test {
 protected:
  Vm vm;
  const Puppet other = vm.start_thread();
  const fs::path process = "/proc/" + std::to_string(vm.pid());
};

TEST_F(Jail, EveryThreadHasTheFilterAndNoCapability) {
  const std::string own = contents_of("/proc/self/status");
  constexpr std::string_view kFilters = "Seccomp_filters:\t";
  const int inherited = std::stoi(own.substr(own.find(kFilters) + kFilters.size()));
  int threads = 0;
  for (const fs::path& thread : fs::directory_iterator(process / "task")) {
    const std::string status = contents_of(thread / "status");
    for (const std::string& line : std::vector<std::string>{
             std::string(kFilters) + std::to_string(inherited + 1), "NoNewPrivs:\t1",
             "CapPrm:\t0000000000000000", "CapEff:\t0000000000000000"}) {
      EXPECT_NE(status.find(line + "\n"), std::string::npos) << line << " is not in\n" << status;
    }
    ++threads;
  }
  EXPECT_GE(threads, 2);
}

TEST_F(Jail, HasNamespacesOfItsOwnAndAnEmptyRoot) {
  if (!jail::probe_namespaces().ok()) GTEST_SKIP() << "this host denies namespaces";
  for (const char* name : {"ipc", "mnt", "net", "pid", "uts"}) {
    EXPECT_NE(fs::read_symlink(process / "ns" / name),
              fs::read_symlink(fs::path("/proc/self/ns") / name));
  }
  EXPECT_TRUE(fs::is_empty(process / "root"));
}

TEST_F(Jail, TheVmCanNameNoDescriptorOfKvms) {
  std::set<std::string> held;
  for (const fs::path& link : fs::directory_iterator(process / "fd")) {
    held.insert(fs::read_symlink(link));
  }
  EXPECT_TRUE(held.contains("anon_inode:kvm-vm"));
  EXPECT_FALSE(held.contains("/dev/kvm"));

  // The diagnostics, and the sockets of the hatch and the two threads.
  const Address status = vm.reserve(sizeof(Status));
  for (Handle handle = 0; handle < 300; ++handle) {
    ASSERT_EQ(vm.call(kStatus, handle, status), handle < 6 ? 0 : -EBADF) << handle;
    EXPECT_EQ(vm.get<Status>(status).type,
              handle < 3 ? Status::Type::kPipe : Status::Type::kSocket);
  }
}

}  // namespace
}  // namespace cordon::microvm::test
