// Why a thread stops: syscalls, and faults as Linux names them.
#include <sys/syscall.h>

#include "tests/kvm/harness.h"

namespace cordon::platform::contract {
namespace {

constexpr uint64_t kTrapFlag = 0x100;
constexpr uint64_t kAlignmentCheck = 0x40000;
constexpr uint64_t kNonCanonical = uint64_t{1} << 62;

CONTRACT_SUITE(Syscalls);

TEST_P(Syscalls, EveryNumberStopsTheThreadAfterTheInstruction) {
  Thread& thread = space().thread();
  const Address code = GUEST_CODE("syscall");
  // Linux lets the two calls after these past any filter, for its own probes.
  for (int32_t number = 0; number < 335; ++number) {
    thread.registers.rax = static_cast<uint64_t>(number);
    const Stop stop = thread.run(code);
    ASSERT_EQ(stop.reason, Reason::kSyscall) << number;
    ASSERT_EQ(stop.syscall_number, number);
    ASSERT_EQ(thread.registers.rip, code.value + 2);
  }
}

TEST_P(Syscalls, TheOtherConventionsStopItToo) {
  Thread& thread = space().thread();
  thread.registers.rax = 0x40000000 | SYS_getpid;
  EXPECT_EQ(thread.run(GUEST_CODE("syscall")).syscall_number, 0x40000000 | SYS_getpid);
  thread.registers.rax = 0x1234'0000'0000 | SYS_getpid;
  EXPECT_EQ(thread.run(GUEST_CODE("syscall")).syscall_number, SYS_getpid);
  // Without 32-bit support Linux gives a fault instead.
  const Stop stop = thread.run(GUEST_CODE("int 0x80"));
  EXPECT_TRUE(stop.reason == Reason::kForeignSyscall || stop.fault.signal == SIGSEGV);
}

TEST_P(Syscalls, OnlyRcxAndR11Change) {
  constexpr uint64_t kArithmeticAndDirection = 0xcd5;
  Thread& thread = space().thread();
  Registers& registers = thread.registers;
  std::array<uint64_t, 16> values{};
  for (size_t index = 0; index < values.size(); ++index) values[index] = ~index << 20 | 1000;
  copy_bytes(mutable_bytes_of(registers), bytes_of(values));
  registers.rflags |= kArithmeticAndDirection;
  Registers expected = registers;
  const Address code = GUEST_CODE("syscall");
  ASSERT_EQ(thread.run(code).reason, Reason::kSyscall);
  expected.rip = expected.rcx = code.value + 2;
  expected.r11 = expected.rflags;
  using Words = std::array<uint64_t, sizeof(Registers) / kWord>;
  EXPECT_EQ(std::bit_cast<Words>(registers), std::bit_cast<Words>(expected));
}

TEST_P(Syscalls, PagingAndFaultsChangeNoRegister) {
  space().map(kData, 1);
  Thread& thread = space().thread();
  std::array<uint64_t, 16> values{};
  for (size_t index = 0; index < values.size(); ++index) values[index] = ~index << 20;
  copy_bytes(mutable_bytes_of(thread.registers), bytes_of(values));
  thread.registers.rdi = values[8] = kData.value;
  thread.registers.rflags |= 0xcd5;
  ASSERT_EQ(thread.run(GUEST_CODE("mov [rdi], rcx; ud2")).fault.signal, SIGILL);
  EXPECT_EQ(load<decltype(values)>(bytes_of(thread.registers)), values);
  EXPECT_EQ(thread.registers.rflags & 0xfff, 0xed7);
}

CONTRACT_SUITE(Faults);

struct Named {
  int32_t signal;
  int32_t code;
  uint64_t trap_number;
  uint64_t address;
  uint64_t rip;

  bool operator==(const Named&) const = default;
  friend std::ostream& operator<<(std::ostream& out, const Named& named) {
    return out << "signal " << named.signal << ", code " << named.code << ", trap "
               << named.trap_number << std::hex << ", address " << named.address << ", rip "
               << named.rip << std::dec;
  }
};

Named fault_of(Thread& thread, Address code) {
  const Stop stop = thread.run(code);
  EXPECT_EQ(stop.reason, Reason::kFault);
  const Stop::Fault& fault = stop.fault;
  return {fault.signal, fault.code, fault.trap_number, fault.address.value, thread.registers.rip};
}

TEST_P(Faults, InstructionsThatNameThemselves) {
  Thread& thread = space().thread();
  const Address undefined = GUEST_CODE("ud2");
  EXPECT_EQ(fault_of(thread, undefined),
            (Named{SIGILL, ILL_ILLOPN, 6, undefined.value, undefined.value}));
  const Address divide = GUEST_CODE("div ecx");
  EXPECT_EQ(fault_of(thread, divide), (Named{SIGFPE, FPE_INTDIV, 0, divide.value, divide.value}));
}

TEST_P(Faults, TrapsComeAfterTheirInstruction) {
  Thread& thread = space().thread();
  const Address breakpoint = GUEST_CODE("int3");
  EXPECT_EQ(fault_of(thread, breakpoint), (Named{SIGTRAP, SI_KERNEL, 3, 0, breakpoint.value + 1}));
  const Address steps = GUEST_CODE("nop; nop; nop");
  thread.registers.rflags |= kTrapFlag;
  for (uint64_t next = steps.value + 1; next <= steps.value + 3; ++next) {
    EXPECT_EQ(fault_of(thread, {next - 1}), (Named{SIGTRAP, TRAP_TRACE, 1, next, next}));
  }
}

TEST_P(Faults, AStepOverAPageFaultIsOneStep) {
  space().map(kData, 1);
  Thread& thread = space().thread();
  const Address code = GUEST_CODE("inc dword ptr [rdi]; nop");
  thread.registers.rdi = kData.value;
  thread.registers.rflags |= kTrapFlag;
  EXPECT_EQ(fault_of(thread, code),
            (Named{SIGTRAP, TRAP_TRACE, 1, code.value + 2, code.value + 2}));
  EXPECT_EQ(space().read(kData), 1);
}

TEST_P(Faults, ProtectionFaultsHaveNoAddress) {
  Thread& thread = space().thread();
  thread.registers.rdi = thread.registers.rsp = kNonCanonical;
  for (const Address code : {GUEST_CODE("hlt"), GUEST_CODE("cli"), GUEST_CODE("mov rax, [rdi]"),
                             GUEST_CODE("mov rax, cr3"), GUEST_CODE("wrmsr")}) {
    EXPECT_EQ(fault_of(thread, code), (Named{SIGSEGV, SI_KERNEL, 13, 0, code.value}));
  }
  const Address push = GUEST_CODE("push rax");
  EXPECT_EQ(fault_of(thread, push), (Named{SIGBUS, SI_KERNEL, 12, 0, push.value}));
}

TEST_P(Faults, NoPortIsOpen) {
  Thread& thread = space().thread();
  for (const Address code : {GUEST_CODE("out dx, al"), GUEST_CODE("in al, dx")}) {
    for (uint64_t port = 0; port < 0x10000; port += port < 0x100 ? 1 : 0xff) {
      thread.registers.rdx = port;
      ASSERT_EQ(fault_of(thread, code), (Named{SIGSEGV, SI_KERNEL, 13, 0, code.value})) << port;
    }
  }
}

TEST_P(Faults, FlagsGiveNoPrivilege) {
  constexpr uint64_t kIoLevel = 0x3000, kInterrupts = 0x200, kNested = 0x4000,
                     kVirtual8086 = 0x20000;
  Thread& thread = space().thread();
  for (const uint64_t flags : {kIoLevel, kIoLevel | kNested | kVirtual8086, ~kTrapFlag}) {
    for (const Address code : {GUEST_CODE("cli"), GUEST_CODE("out 0x80, al")}) {
      thread.registers.rflags = flags;
      EXPECT_EQ(fault_of(thread, code), (Named{SIGSEGV, SI_KERNEL, 13, 0, code.value})) << flags;
      EXPECT_EQ(thread.registers.rflags & (kIoLevel | kInterrupts | kVirtual8086), kInterrupts);
    }
  }
}

TEST_P(Faults, SelectorsGiveNoPrivilege) {
  for (uint16_t selector = 0; selector < 0x48; selector += 4) {
    for (const bool stack_too : {false, true}) {
      Thread thread = space().create_thread();
      thread.registers.cs = selector;
      if (stack_too) thread.registers.ss = selector + 8;
      EXPECT_EQ(thread.run(GUEST_CODE("mov rax, cr3; syscall")).fault.signal, SIGSEGV) << selector;
    }
  }
}

TEST_P(Faults, AThreadStartedOutsideTheGuestRangeFaults) {
  for (const uint64_t rip : {uint64_t{0}, kNonCanonical, uint64_t{1} << 47, ~uint64_t{0} << 47,
                             ~uint64_t{0} << 31, ~uint64_t{0} << 12}) {
    EXPECT_EQ(space().thread().run({rip}).fault.signal, SIGSEGV) << std::hex << rip;
    EXPECT_EQ(space().thread().run(GUEST_CODE("syscall")).reason, Reason::kSyscall);
  }
}

TEST_P(Faults, APageFaultSaysWhatWasTried) {
  constexpr uint64_t kPresent = 1, kWrite = 2, kUser = 4, kFetch = 16;
  space().map(kData, 1);
  space().store(kData, 1);
  space().apply(Protect{pages(kData, 1), PROT_READ});
  Thread& thread = space().thread();
  const auto error_of = [&](Address code, Address target) {
    thread.registers.rdi = target.value;
    const Stop stop = thread.run(code);
    EXPECT_EQ(stop.fault.trap_number, 14);
    EXPECT_EQ(stop.fault.address, target);
    return stop.fault.error_code;
  };
  EXPECT_EQ(error_of(GUEST_CODE("mov al, [rdi]"), page(1) + 7), kUser);
  EXPECT_EQ(error_of(GUEST_CODE("mov [rdi], al"), page(1) + 7), kUser | kWrite);
  EXPECT_EQ(error_of(GUEST_CODE("jmp rdi"), page(1)), kUser | kFetch);
  // Whether a page is present is the platform's business.
  EXPECT_EQ(error_of(GUEST_CODE("mov [rdi], al"), kData) | kPresent, kUser | kWrite | kPresent);
  EXPECT_EQ(error_of(GUEST_CODE("jmp rdi"), kData) | kPresent, kUser | kFetch | kPresent);
}

TEST_P(Faults, AStraddlingStoreNamesTheSecondPageAndWritesNeither) {
  space().map(kData, 1);
  Thread& thread = space().thread();
  thread.registers.rdi = page(1).value - 4;
  thread.registers.rsi = ~uint64_t{0};
  EXPECT_EQ(access_of(thread.run(GUEST_CODE("mov [rdi], rsi")), page(1)), Access::kUnmapped);
  EXPECT_EQ(space().read(page(1) - kWord), 0);
}

TEST_P(Faults, AlignmentIsCheckedOnRequest) {
  space().map(kData, 1);
  Thread& thread = space().thread();
  thread.registers.rdi = kData.value + 1;
  thread.registers.rflags |= kAlignmentCheck;
  const Address code = GUEST_CODE("mov rax, [rdi]");
  EXPECT_EQ(fault_of(thread, code), (Named{SIGBUS, BUS_ADRALN, 17, 0, code.value}));
}

TEST_P(Faults, FloatingPointErrorsSayWhichTheyAre) {
  struct Case {
    double dividend, divisor;
    uint16_t mask;  // Its bit in the x87's control word.
    int32_t code;
  };
  space().map(kData, 1);
  for (const auto& [dividend, divisor, mask, code] :
       {Case{0, 0, 1, FPE_FLTINV}, Case{1, 0, 4, FPE_FLTDIV}, Case{1e300, 1e-300, 8, FPE_FLTOVF},
        Case{1e-300, 1e300, 16, FPE_FLTUND}, Case{1, 3, 32, FPE_FLTRES}}) {
    space().write(kData, std::bit_cast<uint64_t>(dividend));
    space().write(kData + 8, std::bit_cast<uint64_t>(divisor));
    space().write(kData + 16, 0x1f80 & ~(mask << 7));
    space().write(kData + 24, 0x37f & ~mask);
    Thread thread = space().create_thread();
    thread.registers.rdi = kData.value;
    const Named sse = fault_of(
        thread, GUEST_CODE("ldmxcsr [rdi + 16]; movsd xmm0, [rdi]; divsd xmm0, [rdi + 8]"));
    EXPECT_EQ(sse, (Named{SIGFPE, code, 19, sse.rip, sse.rip}));
    const Named x87 = fault_of(
        thread, GUEST_CODE("fldcw [rdi + 24]; fld qword ptr [rdi]; fdiv qword ptr [rdi + 8];"
                           "fst qword ptr [rdi + 32]; fwait"));
    EXPECT_EQ(x87, (Named{SIGFPE, code, 16, x87.rip, x87.rip}));
  }
}

}  // namespace
}  // namespace cordon::platform::contract
