// What the KVM platform keeps back for a sentry that is inside the VM.
#include "kvm/platform/kvm_platform.h"
#include "tests/kvm/harness.h"

namespace cordon::platform::contract {
namespace {

// Each page is this far from the next, and so needs a page table of its own.
constexpr uint64_t kStride = 2 * kMiB;

class Kernel : public PlatformTest {
 protected:
  std::unique_ptr<AddressSpace> kernel_space() {
    return must(static_cast<kvm::VmPlatform&>(platform()).create_kernel_space());
  }
};
INSTANTIATE_TEST_SUITE_P(Kvm, Kernel, testing::Values(Tier::kKvm));

// Maps `size` bytes, and returns how many of its strides could be written to.
uint64_t scatter(AddressSpace& space, uint64_t size) {
  const Change map =
      Map{.range = {kElsewhere, kElsewhere + size}, .protection = kReadWrite, .sparse = true};
  must(space.apply({&map, 1}));
  uint64_t count = 0;
  while (count < size / kStride &&
         space.write(kElsewhere + count * kStride, bytes_of(count)) != 0) {
    ++count;
  }
  return count;
}

TEST_P(Kernel, HasPageTablesWhenGuestsHaveNone) {
  constexpr uint64_t kCount = 1024;
  const auto guest = must(platform().create_address_space());
  ASSERT_EQ(scatter(*guest, kCount * kStride), kCount);
  const auto last = must(platform().create_address_space());
  std::vector<std::unique_ptr<AddressSpace>> forks;
  for (auto fork = guest->fork(); fork.ok(); fork = guest->fork()) forks.push_back(fork.take());
  ASSERT_LT(scatter(*last, 4 * kCount * kStride), 4 * kCount);

  EXPECT_EQ(scatter(*kernel_space(), kCount * kStride), kCount);
}

}  // namespace
}  // namespace cordon::platform::contract
