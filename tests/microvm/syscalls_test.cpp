// Numbers that are not monitor calls, and instructions that are not for ring 3.
#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include <linux/kvm.h>

#include "kvm/microvm/shim/image.h"
#include "tests/microvm/harness.h"

namespace cordon::microvm::test {
namespace {

constexpr uint32_t kLinuxCalls = 1024;  // More than it has.
constexpr uint32_t kX32 = 0x4000'0000;

// Newer hosts let uretprobe and uprobe through every seccomp filter. A VM has no such exception.
bool is_trapped(int64_t number) { return !over_seccomp || (number != 335 && number != 336); }

// No argument names anything, so that a call would be harmless even if it reached the host.
int64_t try_number(Vm& vm, uint64_t number, Verb verb = Verb::kCall) {
  Arguments arguments;
  arguments.fill(raw(INT32_MIN));
  vm.order(verb, number, arguments);
  return vm.finish();
}

TEST(Numbers, ThoseThatTheMonitorLacksAreRefused) {
  // With a shim too, which must never see them.
  for (const std::string& shim : {std::string(), contents_of(MIRROR_PATH)}) {
    Vm vm({.shim = shim});
    for (uint32_t number = kFirstCall + kCallCount; number < kFirstCall + 300; ++number) {
      EXPECT_EQ(try_number(vm, number), -ENOSYS) << number;
    }
    EXPECT_EQ(try_number(vm, kEndOfCallRange - 1), -ENOSYS);
  }
}

TEST(Numbers, NoneOfTheHostsIsServed) {
  Vm vm;
  for (uint32_t number = 0; number < kLinuxCalls; ++number) {
    if (!is_trapped(number)) continue;
    EXPECT_EQ(try_number(vm, number), -ENOSYS) << number;
    EXPECT_EQ(try_number(vm, number | kX32), -ENOSYS) << "x32 " << number;
    EXPECT_EQ(try_number(vm, number, Verb::kForeignCall), -ENOSYS) << "i386 " << number;
  }
  for (const uint32_t number : {kFirstCall - 1, kEndOfCallRange, 0x8000'0000U, UINT32_MAX}) {
    EXPECT_EQ(try_number(vm, number), -ENOSYS) << number;
  }
}

// The monitor's own filter allows these. Its destructor finds the diagnostics empty.
TEST(Numbers, AWellFormedHostCallHasNoEffect) {
  Vm vm;
  const Address buffer = vm.reserve(16);
  EXPECT_EQ(vm.call(SYS_write, STDERR_FILENO, vm.put_text("out"), 3), -ENOSYS);
  EXPECT_EQ(vm.call(SYS_getrandom, buffer, 16, 0), -ENOSYS);
  EXPECT_EQ(vm.call(SYS_close, kFirstFile), -ENOSYS);
  EXPECT_EQ(vm.call(SYS_exit_group, 0), -ENOSYS);
  EXPECT_EQ(vm.load(buffer, 16), std::string(16, 0));
}

TEST(Numbers, TheShimGetsTheHostsAndTheMonitorDoesNotAct) {
  Vm vm({.shim = contents_of(MIRROR_PATH)});
  for (int64_t number = 0; number < kLinuxCalls; ++number) {
    if (!is_trapped(number)) continue;
    EXPECT_EQ(try_number(vm, number), number + INT32_MIN);
  }
  EXPECT_EQ(vm.call(SYS_write, STDERR_FILENO, vm.put_text("out"), 3), SYS_write + STDERR_FILENO);
  EXPECT_EQ(try_number(vm, SYS_write, Verb::kForeignCall), -ENOSYS);
}

TEST(Numbers, CordonsOwnShimOffersNoWayOut) {
  Vm vm({.shim = std::string(as_text(shim_image()))});
  // It does serve what a sentry needs.
  EXPECT_EQ(vm.call(SYS_getrandom, vm.reserve(8), 8, 0), 8);

  const Address path = vm.put(std::to_array("/no/such/file"));
  EXPECT_EQ(vm.call(SYS_open, path, O_RDONLY), -ENOSYS);
  EXPECT_EQ(vm.call(SYS_openat, AT_FDCWD, path, O_RDONLY), -ENOSYS);
  EXPECT_EQ(vm.call(SYS_execve, path, 0, 0), -ENOSYS);
  EXPECT_EQ(vm.call(SYS_socket, AF_UNIX, SOCK_STREAM, 0), -ENOSYS);
  for (const int number :
       {SYS_fork, SYS_kill, SYS_tgkill, SYS_ptrace, SYS_process_vm_readv, SYS_mount, SYS_unshare,
        SYS_prctl, SYS_fcntl, SYS_fchmod, SYS_bpf, SYS_io_uring_setup}) {
    EXPECT_EQ(try_number(vm, number), -ENOSYS) << number;
  }
  EXPECT_EQ(vm.call(SYS_clone, SIGCHLD, 0, 0, 0, 0), -EINVAL);
  EXPECT_EQ(vm.call(SYS_mmap, 0, kPageSize, PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), -EPERM);
  EXPECT_EQ(vm.call(SYS_ioctl, kFirstFile, KVM_GET_API_VERSION, 0), -ENOTTY);
}

TEST(Numbers, AMonitorCallNeedsTheSyscallInstruction) {
  Vm vm;
  vm.order(Verb::kForeignCall, raw(kExit), {});
  EXPECT_EQ(vm.finish(), -ENOSYS);
}

TEST(Numbers, AGuestCannotCallTheMonitor) {
  Vm vm;
  const Address state = vm.prepare_run(kGuestCalls);
  vm.store(state + offsetof(Registers, rax), bytes_of(raw(kExit)));
  vm.store(state + offsetof(Registers, rdi), bytes_of(uint64_t{0}));
  const Stop stop = vm.run(vm.create_guest().context, state).stop;
  EXPECT_EQ(stop.reason, Stop::Reason::kSyscall);
  EXPECT_EQ(raw(stop.syscall_number), raw(kExit));
}

// How the monitor ends, without the place of the instruction.
std::string fault_of(Vm& vm, Verb verb, Address address = {}) {
  vm.order(verb, 0, {raw(address)}, 1);
  std::string text = vm.ending();
  const size_t place = text.find(" at ");
  return place == std::string::npos ? text : text.erase(place, text.find(':', place) - place);
}

std::string segmentation_fault(Address address = {}) {
  std::ostringstream text;
  text << "exited with status 139: cordon: the sentry faulted: SIGSEGV, address 0x" << std::hex
       << address.value << "\n";
  return text.str();
}

TEST(Faults, APrivilegedInstructionEndsTheSandbox) {
  for (const Verb verb : {Verb::kHalt, Verb::kWritePort}) {
    Vm vm;
    EXPECT_EQ(fault_of(vm, verb), segmentation_fault());
  }
}

TEST(Faults, DataCannotBeRun) {
  Vm vm;
  const Address code = vm.put(uint8_t{0xc3});  // ret
  EXPECT_EQ(fault_of(vm, Verb::kJump, code), segmentation_fault(code));
}

TEST(Faults, CodeCannotBeWritten) {
  Vm vm;
  const Address code = vm.greeting.thread_entry;
  EXPECT_EQ(fault_of(vm, Verb::kStore, code), segmentation_fault(code));
}

TEST(Faults, TheLineNamesThePlaceInTheProgram) {
  Vm vm;
  vm.start_thread().order(Verb::kHalt, 0, {});
  const std::string text = vm.ending();
  constexpr std::string_view kLead = "faulted at program+0x";
  const size_t lead = text.find(kLead);
  ASSERT_NE(lead, std::string::npos) << text;
  // The linker gives code the same offset in the file as in memory.
  const size_t offset = std::stoul(text.substr(lead + kLead.size()), nullptr, 16);
  EXPECT_EQ(contents_of(PUPPET_PATH).at(offset), '\xf4');  // hlt
}

}  // namespace
}  // namespace cordon::microvm::test
