// This binary is both the tests and, when they start it again, the monitor's process.
#include <unistd.h>

#include "platform/base/host_io.h"
#include "platform/base/log.h"
#include "platform/jail/cell.h"
#include "platform/native/native_host.h"
#include "platform/seccomp/seccomp_platform.h"
#include "tests/microvm/harness.h"
#include "tests/microvm/watched_platform.h"

namespace cordon::microvm::test {
namespace {

// Whatever the monitor then forgets to fill shows in the VM as this byte.
void mark_own_memory() {
  std::vector<std::vector<uint8_t>> blocks;
  for (size_t size = 16; size <= 64 * kKiB; size += size / 8) {
    blocks.emplace_back(size, kMonitorsOwnByte);
  }
  // This one stays, or the heap would shrink and lose the others.
  static const std::vector<uint8_t> last(100 * kKiB, kMonitorsOwnByte);
  std::array<uint8_t, 64 * kKiB> stack;
  stack.fill(kMonitorsOwnByte);
}

Outcome<void> run_over_seccomp(Monitor::Payload payload, Limits limits) {
  const auto vdso = platform::seccomp::HostVdso::locate();
  TRY(TRY(jail::Cell::enter()).lock());
  const auto platform = TRY(platform::seccomp::create_platform(vdso));
  const auto watched = watch_reads(*platform);
  const auto host = platform::create_native_host();
  auto space = TRY(watched->create_address_space().context("cannot make the puppet's memory"));
  TRY(Monitor::create(*watched, *host, std::move(space), std::move(payload), limits))->run();
  return {};
}

Outcome<void> run_monitor() {
  Setup setup{};
  TRY(host::read(kOrderHandle, mutable_bytes_of(setup)).context("cannot read the setup"));
  std::vector<std::byte> shim(kMiB);
  shim.resize(TRY(host::read(UniqueFd(kShimHandle).get(), shim).context("cannot read the shim")));
  Monitor::Payload payload{UniqueFd(kProgramHandle), "puppet", shim};
  payload.files.emplace_back(kOrderHandle);
  payload.files.emplace_back(kHatchHandle);
  mark_own_memory();

  if (setup.over_seccomp != 0) return run_over_seccomp(std::move(payload), setup.limits);
  TRY(Monitor::create_jailed(UniqueFd(kDeviceHandle), std::move(payload), setup.limits))->run();
  return {};
}

}  // namespace
}  // namespace cordon::microvm::test

int main(int argc, char** argv) {
  namespace test = cordon::microvm::test;
  if (std::string_view(argv[0]) == test::kRoleName) {
    cordon::log_line(test::run_monitor().error().message);
    _exit(1);
  }
  testing::InitGoogleTest(&argc, argv);
  test::over_seccomp = argc == 2 && std::string_view(argv[1]) == "--over-seccomp";
  return RUN_ALL_TESTS();
}
