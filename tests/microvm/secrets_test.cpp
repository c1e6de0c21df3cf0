// The VM's memory holds nothing of the monitor's.
#include "tests/microvm/samples.h"

namespace cordon::microvm::test {
namespace {

// The mappings of the monitor's process.
std::vector<Range> mappings_of(const Vm& vm) {
  std::istringstream lines(contents_of("/proc/" + std::to_string(vm.pid()) + "/maps"));
  std::vector<Range> mappings;
  for (std::string line; std::getline(lines, line);) {
    mappings.push_back({{std::stoul(line, nullptr, 16)},
                        {std::stoul(line.substr(line.find('-') + 1), nullptr, 16)}});
  }
  return mappings;
}

TEST(Secrets, NoAnswerHasAByteOrAnAddressOfTheMonitors) {
  Vm vm;
  const Samples samples(vm);
  const std::vector<Range> mappings = mappings_of(vm);
  const auto is_own = [&](Address at) {
    return at > vm.boot.stack.end && at < vm.boot.guest.end &&
           std::ranges::any_of(mappings, [&](Range range) { return range.contains(at); });
  };
  const auto expect_clean = [&](const std::string& what, Address start, size_t size) {
    const std::string bytes = vm.load(start, size);
    EXPECT_EQ(bytes.find(std::string(6, static_cast<char>(kMonitorsOwnByte))), std::string::npos)
        << what;
    for (size_t offset = 0; const auto word = load<Address>(text_bytes(bytes), offset);
         offset += 8) {
      EXPECT_FALSE(is_own(*word)) << what << " at " << offset;
    }
  };

  for (const Sample& sample : samples.all) {
    if (!sample.can_repeat) continue;
    EXPECT_GE(vm.call_with(sample.call, sample.good()), 0);
    for (const Argument& argument : sample.arguments) {
      if (argument.type != Argument::Type::kOutput) continue;
      expect_clean(sample.name, {argument.good}, argument.extent);
    }
  }
  expect_clean("the boot page", vm.greeting.boot_page, kPageSize);
  expect_clean("the stack", vm.boot.stack.end - kPageSize, kPageSize);
}

TEST(Secrets, AShortTransferLeavesTheRestOfTheBufferAlone) {
  Vm vm;
  const Samples samples(vm);
  const std::string dashes(32 * kKiB, '-');
  const Address buffer = vm.put_text(dashes);
  const auto expect_filled = [&](int64_t result, int64_t size) {
    ASSERT_EQ(result, size);
    EXPECT_TRUE(vm.load(buffer + size, dashes.size() - size) == dashes.substr(size));
    vm.store(buffer, text_bytes(dashes));
  };

  expect_filled(vm.call(kRead, samples.file, buffer, dashes.size(), kPageSize - 3), 3);
  expect_filled(vm.call(kCopy, samples.guest.space, Direction::kFromSpace,
                        kGuestData + kPageSize - 3, buffer, dashes.size()),
                3);
  auto [near, far] = create_socket_pair();
  send_packet(near, "abc");
  const Packet packet{.parts = {Buffer{buffer, 16 * kKiB}, Buffer{buffer + 16 * kKiB, 16 * kKiB}}};
  expect_filled(vm.call(kReceive, vm.give(std::move(far)), vm.put(packet)), 3);
}

TEST(Secrets, FreshPagesAreZeros) {
  Vm vm;
  const Range range = pages(vm.boot.heap.start, 64);
  for (int round = 0; round < 3; ++round) {
    ASSERT_EQ(vm.change(kOwnSpace, {{Kind::kMap, 0, range, kReadWrite}}), 0);
    EXPECT_TRUE(vm.load(range.start, range.size()) == std::string(range.size(), 0));
    vm.done(kRandom, range.start, range.size());
  }
}

TEST(Secrets, AnAddressInTheMonitorMeansNothingInTheVm) {
  Vm vm;
  const Handle file = vm.done(kCreateMemoryFile, 0);
  Address highest;
  for (const Range mapping : mappings_of(vm)) {
    // Only a sanitizer maps anything as low as the puppet is.
    if (mapping.start < vm.boot.stack.end) continue;
    for (const Address at : {mapping.start, mapping.end - 8}) {
      EXPECT_EQ(vm.call(kWrite, file, at, 8, 0), -EFAULT) << std::hex << at.value;
      EXPECT_EQ(vm.call(kRandom, at, 8), -EFAULT) << std::hex << at.value;
      if (vm.boot.guest.contains(at)) highest = at;
    }
  }
  ASSERT_FALSE(highest.is_null());
  vm.order(Verb::kLoad, 0, {raw(highest)}, 8);
  const std::string text = vm.ending();
  EXPECT_TRUE(text.starts_with("exited with status 139: cordon: the sentry faulted")) << text;
}

}  // namespace
}  // namespace cordon::microvm::test
