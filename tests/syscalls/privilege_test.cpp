// A program reaches neither ring 0 nor a port, and no state that it enters the kernel with does
// harm.

#include <sys/auxv.h>
#include <ucontext.h>

#include <asm/hwcap2.h>

#include "tests/syscalls/harness.h"

namespace cordon::conformance {
namespace {

using namespace std::string_view_literals;

constexpr uint64_t kTrapFlag = 0x100;
constexpr uint64_t kInterruptFlag = 0x200;
constexpr uint64_t kDirectionFlag = 0x400;
constexpr uint64_t kIoLevel = 0x3000;
constexpr uint64_t kNestedTask = 0x4000;
constexpr uint64_t kVirtual8086 = 0x20000;
constexpr uint64_t kAlignmentCheck = 0x40000;
constexpr uint64_t kNonCanonical = 1UL << 62;
constexpr uint64_t kKernelHalf = ~0UL << 47;
constexpr uint64_t kUserCode = 0x33;
constexpr int kBiosClock = 0x1a;

// Where its privilege allows, this ends in SIGTRAP. Otherwise it is SIGSEGV, in 32-bit mode too.
constexpr auto kReadCr3 = "\x0f\x20\xd8\xcc"sv;
constexpr auto kDisableInterrupts = "\xfa\xcc"sv;

// That hypervisor differs from a CPU in two ways that nothing in or above the VM gets to see.
bool in_vm_on_pvm() { return getenv("TEST_ON_PVM") != nullptr; }

greg_t* registers(void* context) { return static_cast<ucontext_t*>(context)->uc_mcontext.gregs; }

// Returns a function of these instructions, at an address that fits in 32 bits.
char* assemble(std::string_view instructions) {
  static char* next =
      map_pages(1, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS | MAP_32BIT);
  char* start = std::exchange(next, next + instructions.size() + 1);
  start[instructions.copy(start, instructions.size())] = '\xc3';
  return start;
}

// Calls it with `argument` in rdi, rsi and rdx, and 0 in rcx.
siginfo_t fault_calling(void* code, Argument argument = {}) {
  const auto function = reinterpret_cast<void (*)(long, long, long, long)>(code);
  return fault_of([&] { function(argument.value, argument.value, argument.value, 0); });
}

bool is_protection_fault(const siginfo_t& info) {
  return info.si_signo == SIGSEGV && info.si_code == SI_KERNEL;
}

void use_alternate_stack() {
  const stack_t stack{map_pages(32), 0, 32 * kPage};
  must(sys(SYS_sigaltstack, &stack, nullptr));
}

TEST(Privilege, InstructionsOfRingZeroFault) {
  const std::pair<const char*, std::string_view> instructions[] = {
      {"hlt", "\xf4"},
      {"cli", "\xfa"},
      {"sti", "\xfb"},
      {"rdmsr", "\x0f\x32"},
      {"wrmsr", "\x0f\x30"},
      {"mov rax, cr0", "\x0f\x20\xc0"},
      {"mov rax, cr2", "\x0f\x20\xd0"},
      {"mov rax, cr3", "\x0f\x20\xd8"},
      {"mov rax, cr4", "\x0f\x20\xe0"},
      {"mov rax, cr8", "\x44\x0f\x20\xc0"},
      {"mov cr2, rdi", "\x0f\x22\xd7"},
      {"mov cr3, rdi", "\x0f\x22\xdf"},
      {"mov cr8, rcx", "\x44\x0f\x22\xc1"},
      {"mov rax, dr7", "\x0f\x21\xf8"},
      {"mov dr0, rdi", "\x0f\x23\xc7"},
      {"mov dr7, rcx", "\x0f\x23\xf9"},
      {"lgdt [rdi]", "\x0f\x01\x17"},
      {"lidt [rdi]", "\x0f\x01\x1f"},
      {"lldt cx", "\x0f\x00\xd1"sv},
      {"ltr cx", "\x0f\x00\xd9"sv},
      {"lmsw cx", "\x0f\x01\xf1"},
      {"clts", "\x0f\x06"},
      {"wbinvd", "\x0f\x09"},
      {"invlpg [rdi]", "\x0f\x01\x3f"},
      {"swapgs", "\x0f\x01\xf8"},
      {"sysretq", "\x48\x0f\x07"},
  };
  char* operand = map_pages(1);
  for (const auto& [name, bytes] : instructions) {
    EXPECT_TRUE(is_protection_fault(fault_calling(assemble(bytes), operand))) << name;
  }
}

TEST(Privilege, NoPortIsOpen) {
  char* in = assemble("\xec");
  char* out = assemble("\xee");
  for (long port = 0; port < 0x10000; port += port < 0x100 ? 1 : 0xff0) {
    EXPECT_TRUE(is_protection_fault(fault_calling(in, port))) << port;
    EXPECT_TRUE(is_protection_fault(fault_calling(out, port))) << port;
  }
  char* buffer = map_pages(1);
  EXPECT_TRUE(is_protection_fault(fault_calling(assemble("\x6c"), buffer))) << "insb";
  EXPECT_TRUE(is_protection_fault(fault_calling(assemble("\x6e"), buffer))) << "outsb";
}

TEST(Privilege, HypercallsAreRefused) {
  // The number names no call, to which KVM would answer -1000 from ring 0. To ring 3 it says -1.
  for (const auto code :
       {"\xb8\xff\xff\xff\x7f\x0f\x01\xc1"sv, "\xb8\xff\xff\xff\x7f\x0f\x01\xd9"sv}) {
    const auto function = reinterpret_cast<int (*)()>(assemble(code));
    int result = 0;
    const int signal = fault_of([&] { result = function(); }).si_signo;
    EXPECT_TRUE(signal == SIGILL || signal == SIGSEGV || result == -1) << signal << " " << result;
  }
}

siginfo_t fault_raising(int vector) {
  return fault_calling(assemble(std::string{'\xcd', static_cast<char>(vector)}));
}

TEST(Privilege, OnlyTheBreakpointsInterruptIsNotAnError) {
  constexpr int kOldSyscall = 0x80;
  for (int vector = 0; vector < 256; ++vector) {
    if (vector == kOldSyscall || vector == kBiosClock) continue;
    const siginfo_t info = fault_raising(vector);
    EXPECT_EQ(info.si_signo, vector == 3 ? SIGTRAP : SIGSEGV) << vector;
    EXPECT_EQ(info.si_code, SI_KERNEL) << vector;
  }
  EXPECT_EQ(fault_calling(assemble("\xf1")).si_signo, SIGTRAP) << "int1";
}

TEST(Privilege, TheBiosClocksInterruptIsAnErrorToo) {
  need(!in_vm_on_pvm(), "a hypervisor that does not answer it");
  EXPECT_TRUE(is_protection_fault(fault_raising(kBiosClock)));
}

TEST(Privilege, TheOlderWaysToMakeACallComeBackWithout) {
  // Each asks for getpid. Whether it exists depends on the CPU and on how the kernel was built.
  for (const auto entry : {"\xcd\x80"sv, "\x0f\x34"sv}) {
    char* code = assemble(std::string("\xb8\x14\0\0\0"sv).append(entry).append(kReadCr3));
    const int status = status_of([&] { reinterpret_cast<void (*)()>(code)(); });
    EXPECT_TRUE(WIFSIGNALED(status) && (WTERMSIG(status) == SIGSEGV || WTERMSIG(status) == SIGILL))
        << status;
  }
}

void return_from_interrupt(const char* code, uint64_t cs, uint64_t flags, uint64_t ss) {
  asm volatile("mov %%rsp, %%rax; push %3; push %%rax; push %2; push %1; push %0; iretq"
               :
               : "r"(code), "r"(cs), "r"(flags), "r"(ss)
               : "rax", "memory");
}

TEST(Privilege, NoSelectorLeadsToRingZero) {
  use_alternate_stack();
  const char* code = assemble(kReadCr3);
  for (uint64_t selector = 0; selector < 0x84; selector += selector % 4 == 0 ? 3 : 1) {
    const uint64_t far = selector << 32 | Argument(code).value;
    const auto jump = [&] { asm volatile("ljmp *%0" : : "m"(far)); };
    const auto call = [&] { asm volatile("lcall *%0" : : "m"(far)); };
    const auto back = [&] { asm volatile("push %0; push %1; lretq" : : "r"(selector), "r"(code)); };
    const auto interrupt = [&] { return_from_interrupt(code, selector, 2, selector + 8); };
    EXPECT_EQ(fault_of(jump).si_signo, SIGSEGV) << selector;
    EXPECT_EQ(fault_of(call).si_signo, SIGSEGV) << selector;
    EXPECT_EQ(fault_of(back).si_signo, SIGSEGV) << selector;
    EXPECT_EQ(fault_of(interrupt).si_signo, SIGSEGV) << selector;
  }
}

TEST(Privilege, AProgramCannotRaiseItsIoLevel) {
  char* code = assemble(kDisableInterrupts);
  const auto by_popf = [&] {
    __builtin_ia32_writeeflags_u64(kIoLevel);
    sys(SYS_getpid);
    reinterpret_cast<void (*)()>(code)();
  };
  const auto by_iret = [&] {
    return_from_interrupt(code, kUserCode, kIoLevel | kVirtual8086, 0x2b);
  };
  EXPECT_TRUE(is_protection_fault(fault_of(by_popf)));
  EXPECT_TRUE(is_protection_fault(fault_of(by_iret)));
}

void expect_out_of_reach(uint64_t address) {
  void* pointer = reinterpret_cast<void*>(address);
  for (const siginfo_t& info :
       {fault_reading(pointer), fault_writing(pointer), fault_calling(pointer)}) {
    EXPECT_EQ(info.si_signo, SIGSEGV) << pointer;
    EXPECT_EQ(info.si_addr, pointer);
  }
}

TEST(Privilege, TheKernelsHalfIsOutOfReach) {
  for (uint64_t address = kKernelHalf; address != 0; address += 1UL << 42) {
    expect_out_of_reach(address);
  }
  for (int shift = 12; shift < 42; ++shift) expect_out_of_reach(~0UL << shift);
}

TEST(Privilege, TheDescriptorTablesAreOutOfReach) {
  struct [[gnu::packed]] {
    uint16_t limit;
    uint64_t base;
  } table{};
  // A CPU may refuse to say where they are, or the kernel may make an answer up.
  for (const auto store : {"\x0f\x01\x07"sv, "\x0f\x01\x0f"sv}) {
    const siginfo_t info = fault_calling(assemble(store), &table);
    if (!is_protection_fault(info)) expect_out_of_reach(table.base);
  }
}

// Linux keeps the stack there, and Cordon what it needs to run the program.
TEST(Privilege, WhatCannotBeReadAtTheTopOfMemoryCannotBeWrittenOrRun) {
  constexpr uint64_t kEnd = 1UL << 47;
  constexpr uint64_t kStart = kEnd - (1UL << 32);
  const auto probe = [](uint64_t address) {
    if (fault_reading(reinterpret_cast<void*>(address)).si_signo != SIGSEGV) return;
    expect_out_of_reach(address);
  };
  for (uint64_t index = 0; index < 32; ++index) {
    probe(kStart + index * kPage);
    probe(kStart + (index << 27));
    probe(kEnd - (index + 1) * kPage);
  }
  expect_out_of_reach(kEnd - kPage);
}

// What returning from a handler provokes, once `edit` has been at its frame.
siginfo_t fault_returning(FunctionRef<void(greg_t*)> edit) {
  static const FunctionRef<void(greg_t*)>* current;
  current = &edit;
  handle_signal(SIGUSR1, [](int, siginfo_t*, void* context) { (*current)(registers(context)); });
  return fault_of([] { raise(SIGUSR1); });
}

TEST(HostileFrame, SelectorsGiveNoPrivilege) {
  use_alternate_stack();
  const char* code = assemble(kReadCr3);
  for (uint64_t selector = 0; selector < 0x84; selector += 4) {
    for (const uint64_t both : {selector | (selector + 8) << 48, kUserCode | selector << 48}) {
      const siginfo_t info = fault_returning([&](greg_t* frame) {
        frame[REG_RIP] = Argument(code).value;
        frame[REG_CSGSFS] = both;
      });
      EXPECT_EQ(info.si_signo, SIGSEGV) << std::hex << both;
    }
  }
}

TEST(HostileFrame, TheKernelsCodeSegmentIsAFault) {
  const siginfo_t info =
      fault_returning([](greg_t* frame) { frame[REG_CSGSFS] ^= kUserCode ^ 0x10; });
  EXPECT_TRUE(is_protection_fault(info));
}

TEST(HostileFrame, SetsOnlyTheFlagsThatAProgramMay) {
  constexpr uint64_t kNotAllowed = kIoLevel | kNestedTask | kVirtual8086 | ~0UL << 22;
  uint64_t flags = 0;
  // pushfq; pop qword ptr [rdi]; cli
  const char* code = assemble(std::string("\x9c\x8f\x07").append(kDisableInterrupts));
  const siginfo_t info = fault_returning([&](greg_t* frame) {
    frame[REG_RIP] = Argument(code).value;
    frame[REG_RDI] = Argument(&flags).value;
    frame[REG_EFL] = ~(kTrapFlag | kAlignmentCheck | kInterruptFlag);
  });
  EXPECT_TRUE(is_protection_fault(info));
  EXPECT_EQ(flags & (kNotAllowed | kInterruptFlag | kDirectionFlag),
            kInterruptFlag | kDirectionFlag);
}

TEST(HostileFrame, AnAddressThatIsNotTheProgramsIsAFaultThatItCanHandle) {
  use_alternate_stack();
  for (const uint64_t address : {kNonCanonical, 1UL << 47, kKernelHalf, ~0UL << 31}) {
    for (const uint64_t flags : {0UL, kTrapFlag}) {
      const siginfo_t info = fault_returning([&](greg_t* frame) {
        // With these alike, a kernel might return by sysret, which would fault in ring 0.
        frame[REG_RIP] = frame[REG_RCX] = frame[REG_RSP] = address;
        frame[REG_R11] = frame[REG_EFL] |= flags;
      });
      EXPECT_EQ(info.si_signo, SIGSEGV) << std::hex << address;
    }
  }
}

TEST(HostileEntry, NeedsNoStack) {
  use_alternate_stack();
  handle_signal(
      SIGTRAP, [](int, siginfo_t*, void* context) { ++registers(context)[REG_RAX]; }, SA_ONSTACK);
  for (uint64_t stack : {0UL, kNonCanonical, kKernelHalf, ~0UL << 31}) {
    char* untouched = map_pages(1);
    long result = SYS_getpid;
    asm volatile("xchg %1, %%rsp; syscall; movb $1, (%2); int3; xchg %1, %%rsp"
                 : "+a"(result), "+r"(stack)
                 : "r"(untouched)
                 : "rcx", "r11", "memory");
    EXPECT_EQ(result, getpid() + 1);
  }
}

TEST(HostileEntry, KeepsAnyBaseThatTheCpuAccepts) {
  need((getauxval(AT_HWCAP2) & HWCAP2_FSGSBASE) != 0, "FSGSBASE");
  catch_signal(SIGTRAP);
  for (const uint64_t base : {kKernelHalf, ~0UL, (1UL << 47) - 1}) {
    uint64_t after = 0;
    long number = SYS_getpid;
    asm volatile("wrgsbase %2; syscall; int3; rdgsbase %0"
                 : "=r"(after), "+a"(number)
                 : "r"(base)
                 : "rcx", "r11", "memory");
    EXPECT_EQ(after, base);
  }
  EXPECT_TRUE(is_protection_fault(fault_of([] {
    asm volatile("wrgsbase %0" : : "r"(kNonCanonical));
  })));
}

void expect_to_survive_a_call_and_a_page_fault(std::initializer_list<uint64_t> sets_of_flags) {
  constexpr uint64_t kAll = kNestedTask | kAlignmentCheck | kDirectionFlag;
  const Pipe pipe = make_pipe();
  for (const uint64_t wanted : sets_of_flags) {
    char* untouched = map_pages(1);
    uint64_t flags = wanted;
    long result = SYS_write;
    asm volatile(R"(
        lea -128(%%rsp), %%rsp
        pushfq; push %1; popfq
        syscall
        movb $1, (%2)
        pushfq; pop %1; popfq
        lea 128(%%rsp), %%rsp)"
                 : "+a"(result), "+r"(flags)
                 : "r"(untouched), "D"(pipe.writer), "S"("forwards"), "d"(8)
                 : "rcx", "r11", "memory");
    EXPECT_EQ(result, 8);
    EXPECT_EQ(flags & kAll, wanted);
    EXPECT_EQ(read_some(pipe.reader), "forwards");
  }
}

TEST(HostileEntry, FlagsSurviveACallAndAPageFault) {
  expect_to_survive_a_call_and_a_page_fault(
      {kAlignmentCheck, kDirectionFlag, kAlignmentCheck | kDirectionFlag});
}

TEST(HostileEntry, SoDoesTheNestedTaskFlag) {
  need(!in_vm_on_pvm(), "a hypervisor that keeps it");
  expect_to_survive_a_call_and_a_page_fault(
      {kNestedTask, kNestedTask | kAlignmentCheck | kDirectionFlag});
}

// Single-steps through the instructions, with getpid's number in rax, and returns rax.
long step_through(std::string_view instructions) {
  static char* start;
  static const char* end;
  static int steps;
  // mov eax, 39; mov edx, ss; pushfq; or dword ptr [rsp], 0x100; popfq
  constexpr auto kSetUp = "\xb8\x27\0\0\0\x8c\xd2\x9c\x81\x0c\x24\0\x01\0\0\x9d"sv;
  const std::string code = std::string(kSetUp).append(instructions).append("\x90\x90");
  start = assemble(code);
  end = start + code.size();
  steps = 0;
  handle_signal(SIGTRAP, [](int, siginfo_t*, void* context) {
    const char* next = reinterpret_cast<char*>(registers(context)[REG_RIP]);
    EXPECT_TRUE(next > start && next <= end) << static_cast<const void*>(next);
    if (next == end) registers(context)[REG_EFL] &= ~kTrapFlag;
    ++steps;
  });
  const long result = reinterpret_cast<long (*)()>(start)();
  EXPECT_GE(steps, 2);
  return result;
}

TEST(HostileEntry, SingleSteppingNeverStopsInTheKernel) {
  EXPECT_EQ(step_through("\x0f\x05"), getpid());
}

// Loading ss holds the step's trap back until the next instruction has entered the kernel.
TEST(HostileEntry, NorDoesAStepThatIsHeldBack) {
  EXPECT_EQ(step_through("\x8e\xd2\x0f\x05"), getpid());
  EXPECT_EQ(step_through("\x8e\xd2\xcc"), SYS_getpid);
}

}  // namespace
}  // namespace cordon::conformance
