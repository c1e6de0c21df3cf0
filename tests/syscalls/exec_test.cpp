// execve and execveat: what they load, what they refuse, and what survives them.

#include <elf.h>
#include <sched.h>
#include <sys/auxv.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/statvfs.h>
#include <sys/time.h>

#include "tests/syscalls/harness.h"

namespace cordon::conformance {
namespace {

// The smallest useful executable: it exits with 40 plus its number of arguments.
struct TinyElf {
  static constexpr uint64_t kBase = 0x400000;

  Elf64_Ehdr header{.e_ident = {ELFMAG0, 'E', 'L', 'F', ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
                    .e_type = ET_EXEC,
                    .e_machine = EM_X86_64,
                    .e_version = EV_CURRENT,
                    .e_entry = kBase + offsetof(TinyElf, code),
                    .e_phoff = offsetof(TinyElf, load),
                    .e_ehsize = sizeof(Elf64_Ehdr),
                    .e_phentsize = sizeof(Elf64_Phdr),
                    .e_phnum = 2};
  Elf64_Phdr load{.p_type = PT_LOAD,
                  .p_flags = PF_R | PF_X,
                  .p_vaddr = kBase,
                  .p_filesz = sizeof(TinyElf),
                  .p_memsz = sizeof(TinyElf),
                  .p_align = kPage};
  Elf64_Phdr extra{.p_type = PT_NULL};
  // pop %rdi; add $40, %edi; mov $231, %eax; syscall
  uint8_t code[32] = {0x5f, 0x83, 0xc7, 40, 0xb8, SYS_exit_group, 0, 0, 0, 0x0f, 0x05};
  char interpreter[16] = "./interpreter";

  void ask_for_interpreter() {
    extra = {.p_type = PT_INTERP,
             .p_offset = offsetof(TinyElf, interpreter),
             .p_filesz = strlen(interpreter) + 1};
  }
  void make_relocatable() {
    header.e_type = ET_DYN;
    header.e_entry -= kBase;
    load.p_vaddr = 0;
  }
  [[nodiscard]] std::string bytes() const {
    return {reinterpret_cast<const char*>(this), sizeof *this};
  }
};

void install(const std::string& path, const std::string& contents) {
  struct statvfs mount {};
  need(statvfs(".", &mount) != 0 || (mount.f_flag & ST_NOEXEC) == 0,
       "a scratch directory that allows execution");
  write_file(path, contents, 0755);
}

int status_of_running(const std::string& path, const Strings& args = {"program"}) {
  return status_of([&] { must(execute(path, args)); });
}

// For contents that execve refuses.
long try_contents(const std::string& contents) {
  install("program", contents);
  return execute("./program", {"program"});
}

long try_elf(FunctionRef<void(TinyElf&)> damage) {
  TinyElf elf;
  damage(elf);
  return try_contents(elf.bytes());
}

// Writes its arguments and then its environment to the file "record".
PROGRAM(Record) {
  std::string record;
  for (const std::string& arg : args) record += "<" + arg + ">";
  for (char** entry = environ; *entry != nullptr; ++entry)
    record += std::string("{") + *entry + "}";
  write_file("record", record);
}

// Makes "./record.sh" a script, and thus an interpreter, that runs Record.
void install_recorder() {
  must(sys(SYS_symlink, own_path(), "self"));
  install("record.sh", "#!./self --program=Record\n");
}

TEST(Execve, PassesArgumentsAndEnvironment) {
  in_child([] { exec_program("Record", {"one", "", "two words"}, {"A=1", "no equals sign"}); });
  EXPECT_EQ(read_file("record"), "<one><><two words>{A=1}{no equals sign}");
}

TEST(Execve, PassesLongArguments) {
  const std::string longest = pattern(32 * kPage - 1);
  in_child([&] { exec_program("Record", {longest}); });
  EXPECT_TRUE(read_file("record") == "<" + longest + ">");
}

TEST(Execve, RefusesArgumentsThatAreTooLong) {
  install("tiny", TinyElf().bytes());
  EXPECT_THAT(execute("tiny", {std::string(32 * kPage, 'x')}), FailsWith(E2BIG));
  EXPECT_THAT(execute("tiny", {"tiny"}, {std::string(32 * kPage, 'x')}), FailsWith(E2BIG));
  // The total is held to a quarter of the stack limit, and always to 6 MiB.
  EXPECT_THAT(execute("tiny", Strings(70, std::string(100'000, 'x'))), FailsWith(E2BIG));
  const rlimit small{1 << 20, 1 << 20};
  must(sys(SYS_setrlimit, RLIMIT_STACK, &small));
  EXPECT_THAT(execute("tiny", Strings(3, std::string(100'000, 'x'))), FailsWith(E2BIG));
  EXPECT_THAT(status_of_running("tiny", Strings(2, std::string(100'000, 'x'))), ExitsWith(42));
}

TEST(Execve, BadAddresses) {
  const char* good[] = {"program", nullptr};
  const uintptr_t bad[] = {kBadAddress, 0};
  EXPECT_THAT(sys(SYS_execve, kBadAddress, good, good), FailsWith(EFAULT));
  EXPECT_THAT(sys(SYS_execve, own_path(), kBadAddress, good), FailsWith(EFAULT));
  EXPECT_THAT(sys(SYS_execve, own_path(), good, kBadAddress), FailsWith(EFAULT));
  EXPECT_THAT(sys(SYS_execve, own_path(), bad, good), FailsWith(EFAULT));
  EXPECT_THAT(sys(SYS_execve, own_path(), good, bad), FailsWith(EFAULT));
}

TEST(Execve, BadPaths) {
  write_file("plain", TinyElf().bytes(), 0644);
  must(sys(SYS_mknod, "fifo", S_IFIFO | 0755, 0));
  EXPECT_THAT(execute("missing", {"x"}), FailsWith(ENOENT));
  EXPECT_THAT(execute("", {"x"}), FailsWith(ENOENT));
  EXPECT_THAT(execute("plain/x", {"x"}), FailsWith(ENOTDIR));
  EXPECT_THAT(execute("plain", {"x"}), FailsWith(EACCES));
  EXPECT_THAT(execute("fifo", {"x"}), FailsWith(EACCES));
  EXPECT_THAT(execute(".", {"x"}), FailsWith(EACCES));
}

TEST(Execve, RefusesAFileThatIsOpenForWriting) {
  install("tiny", TinyElf().bytes());
  const int fd = open_file("tiny", O_WRONLY);
  EXPECT_THAT(execute("tiny", {"tiny"}), FailsWith(ETXTBSY));
  close(fd);
  EXPECT_THAT(status_of_running("tiny"), ExitsWith(41));
}

TEST(Execve, KeepsWritersOutWhileTheProgramRuns) {
  TinyElf elf;
  const uint8_t close_3_and_pause[] = {0x6a, 3,    0x5f,      0x6a, SYS_close, 0x58, 0x0f,
                                       0x05, 0x6a, SYS_pause, 0x58, 0x0f,      0x05};
  memcpy(elf.code, close_3_and_pause, sizeof close_3_and_pause);
  install("tiny", elf.bytes());
  const Pipe running = make_pipe();
  const pid_t child = spawn([&] {
    must(sys(SYS_dup2, running.writer, 3));
    close(running.writer);
    must(execute("tiny", {"tiny"}));
  });
  close(running.writer);
  EXPECT_EQ(read_some(running.reader), "");

  EXPECT_THAT(sys(SYS_open, "tiny", O_WRONLY), FailsWith(ETXTBSY));
  EXPECT_THAT(sys(SYS_truncate, "tiny", 0), FailsWith(ETXTBSY));
  must(sys(SYS_kill, child, SIGKILL));
  EXPECT_THAT(wait_for(child), DiesOf(SIGKILL));
  EXPECT_THAT(sys(SYS_open, "tiny", O_WRONLY), Succeeds());
}

TEST(Execve, FailureLeavesTheProcessAsItWas) {
  const int fd = make_pipe(O_CLOEXEC).reader;
  catch_signal(SIGUSR1);
  EXPECT_THAT(try_contents("not a program"), FailsWith(ENOEXEC));
  EXPECT_TRUE(closes_on_exec(fd));
  raise(SIGUSR1);
  EXPECT_EQ(times_caught(SIGUSR1), 1);
}

PROGRAM(CheckSurvivors) {
  EXPECT_EQ(std::to_string(getpid()), args[0]);
  EXPECT_EQ(open_descriptors().back(), 20);
  EXPECT_EQ(read_some(20), "cd");
  EXPECT_EQ(signal(SIGUSR1, SIG_DFL), SIG_DFL);
  EXPECT_EQ(signal(SIGUSR2, SIG_DFL), SIG_IGN);
  EXPECT_EQ(blocked_signals(), bit(SIGTERM));
  EXPECT_EQ(pending_signals(), bit(SIGTERM));
  EXPECT_THAT(sys(SYS_umask, 0), Returns(027));
  EXPECT_GT(alarm(0), 0);
  stack_t stack{};
  must(sys(SYS_sigaltstack, nullptr, &stack));
  EXPECT_EQ(stack.ss_flags, SS_DISABLE);
  EXPECT_THAT(sys(SYS_timer_delete, std::stoi(args[1])), FailsWith(EINVAL));
  EXPECT_EQ(__builtin_ia32_stmxcsr() & ~0x3f, 0x1f80);
}

TEST(Execve, KeepsAndResetsTheRightState) {
  in_child([] {
    const int fd = make_file("file", "abcd");
    read_some(fd, 2);
    must(sys(SYS_dup3, fd, 20, 0));
    must(sys(SYS_dup3, fd, 21, O_CLOEXEC));
    catch_signal(SIGUSR1);
    signal(SIGUSR2, SIG_IGN);
    block_signals(bit(SIGTERM));
    raise(SIGTERM);
    umask(027);
    alarm(1000);
    const stack_t stack{.ss_sp = map_pages(16), .ss_size = 16 * kPage};
    must(sys(SYS_sigaltstack, &stack, nullptr));
    int timer = 0;
    must(sys(SYS_timer_create, CLOCK_MONOTONIC, nullptr, &timer));
    __builtin_ia32_ldmxcsr(0x7f80);
    exec_program("CheckSurvivors", {std::to_string(getpid()), std::to_string(timer)});
  });
}

TEST(Execve, UnsharesTheDescriptorTable) {
  install("tiny", TinyElf().bytes());
  const int fd = make_pipe(O_CLOEXEC).reader;
  const pid_t child = must(sys(SYS_clone, CLONE_FILES | SIGCHLD));
  if (child == 0) must(execute("tiny", {"tiny"}));
  EXPECT_THAT(wait_for(child), ExitsWith(41));
  EXPECT_THAT(sys(SYS_fcntl, fd, F_GETFD), Returns(FD_CLOEXEC));
}

PROGRAM(CheckSoleThread) {
  EXPECT_EQ(std::to_string(gettid()), args[0]);
  EXPECT_EQ(gettid(), getpid());
  EXPECT_THAT(sys(SYS_tgkill, getpid(), std::stoi(args[1]), 0), FailsWith(ESRCH));
}

TEST(Execve, FromAThreadTakesOverTheProcess) {
  in_child([] {
    const Thread spinning([] {
      for (;;) asm volatile("");
    });
    const Thread execing([] {
      exec_program("CheckSoleThread", {std::to_string(getpid()), std::to_string(gettid())});
    });
  });
}

PROGRAM(CheckName) {
  char name[16] = {};
  must(sys(SYS_prctl, PR_GET_NAME, name));
  EXPECT_EQ(name, args[0]);
}

TEST(Execve, NamesTheProcessAfterThePath) {
  must(sys(SYS_symlink, own_path(), "a-rather-long-program-name"));
  EXPECT_THAT(status_of_running("./a-rather-long-program-name",
                                {"other", "--program=CheckName", "a-rather-long-p"}),
              ExitsWith(0));
}

extern "C" const Elf64_Ehdr __ehdr_start;

PROGRAM(CheckAuxv) {
  const auto text = [](int type) { return reinterpret_cast<const char*>(getauxval(type)); };
  const auto base = reinterpret_cast<uintptr_t>(&__ehdr_start);
  EXPECT_EQ(getauxval(AT_PAGESZ), kPage);
  EXPECT_EQ(getauxval(AT_CLKTCK), 100);
  EXPECT_EQ(getauxval(AT_PHDR), base + __ehdr_start.e_phoff);
  EXPECT_EQ(getauxval(AT_PHNUM), __ehdr_start.e_phnum);
  EXPECT_EQ(getauxval(AT_PHENT), sizeof(Elf64_Phdr));
  EXPECT_EQ(getauxval(AT_ENTRY), __ehdr_start.e_entry + (__ehdr_start.e_type == ET_DYN ? base : 0));
  EXPECT_EQ(getauxval(AT_UID), getuid());
  EXPECT_EQ(getauxval(AT_EUID), geteuid());
  EXPECT_EQ(getauxval(AT_GID), getgid());
  EXPECT_EQ(getauxval(AT_EGID), getegid());
  EXPECT_EQ(getauxval(AT_SECURE), 0);
  EXPECT_STREQ(text(AT_PLATFORM), "x86_64");
  EXPECT_STREQ(text(AT_EXECFN), args[0].c_str());
  EXPECT_EQ(memcmp(text(AT_BASE), ELFMAG, SELFMAG), 0);
  EXPECT_EQ(memcmp(text(AT_SYSINFO_EHDR), ELFMAG, SELFMAG), 0);
  write_file(args[1], std::string(text(AT_RANDOM), 16));
}

TEST(Execve, FillsTheAuxiliaryVector) {
  in_child([] { exec_program("CheckAuxv", {own_path(), "first"}); });
  in_child([] { exec_program("CheckAuxv", {own_path(), "second"}); });
  EXPECT_NE(read_file("first"), read_file("second"));
}

TEST(Elf, RunsFixedAndRelocatableImages) {
  TinyElf elf;
  install("fixed", elf.bytes());
  EXPECT_THAT(status_of_running("fixed", {"a", "b", "c"}), ExitsWith(43));
  elf.make_relocatable();
  install("relocatable", elf.bytes());
  EXPECT_THAT(status_of_running("relocatable"), ExitsWith(41));
}

TEST(Elf, StartsWithAnAlignedStackAndNoExitHook) {
  TinyElf elf;
  // mov %esp, %edi; and $15, %edi; test %rdx, %rdx; setnz %al; or %al, %dil; exit_group
  const uint8_t code[] = {0x89, 0xe7,           0x83, 0xe7, 15,   0x48, 0x85,
                          0xd2, 0x0f,           0x95, 0xc0, 0x40, 0x08, 0xc7,
                          0xb8, SYS_exit_group, 0,    0,    0,    0x0f, 0x05};
  memcpy(elf.code, code, sizeof code);
  install("program", elf.bytes());
  EXPECT_THAT(status_of_running("program", {"odd"}), ExitsWith(0));
  EXPECT_THAT(status_of_running("program", {"even", "count"}), ExitsWith(0));
}

TEST(Elf, ZeroesMemoryPastTheFileSize) {
  TinyElf elf;
  elf.load.p_flags |= PF_W;
  elf.load.p_memsz = 3 * kPage;
  // movzbl 0x400800, %edi; or 0x402000, %edi; exit_group
  const uint8_t code[] = {0x0f,           0xb6, 0x3c, 0x25, 0,    8,    0x40, 0,
                          0x0b,           0x3c, 0x25, 0,    0x20, 0x40, 0,    0xb8,
                          SYS_exit_group, 0,    0,    0,    0x0f, 0x05};
  memcpy(elf.code, code, sizeof code);
  install("program", elf.bytes() + std::string(3 * kPage, 'x'));
  EXPECT_THAT(status_of_running("program"), ExitsWith(0));
}

TEST(Elf, RefusesTruncatedHeaders) {
  const std::string whole = TinyElf().bytes();
  for (const size_t size : {0, 3, 4, 20, 63, 64, 100, 175}) {
    EXPECT_THAT(try_contents(whole.substr(0, size)), FailsWith(ENOEXEC)) << size << " bytes";
  }
}

TEST(Elf, RefusesMalformedHeaders) {
  EXPECT_THAT(try_elf([](TinyElf& elf) { elf.header.e_ident[1] = 'X'; }), FailsWith(ENOEXEC));
  EXPECT_THAT(try_elf([](TinyElf& elf) { elf.header.e_type = ET_REL; }), FailsWith(ENOEXEC));
  EXPECT_THAT(try_elf([](TinyElf& elf) { elf.header.e_machine = EM_VAX; }), FailsWith(ENOEXEC));
  EXPECT_THAT(try_elf([](TinyElf& elf) { elf.header.e_phentsize = 55; }), FailsWith(ENOEXEC));
  EXPECT_THAT(try_elf([](TinyElf& elf) { elf.header.e_phnum = 0; }), FailsWith(ENOEXEC));
  EXPECT_THAT(try_elf([](TinyElf& elf) { elf.header.e_phnum = 0xffff; }), FailsWith(ENOEXEC));
  EXPECT_THAT(try_elf([](TinyElf& elf) { elf.header.e_phoff = -8; }), FailsWith(ENOEXEC));
}

// Linux maps the segments only after the old image is gone, so all it can do is kill the process.
TEST(Elf, BadSegmentsAreFatal) {
  void (*const damages[])(TinyElf&) = {
      [](TinyElf& elf) { elf.load.p_memsz = 1; },
      [](TinyElf& elf) { elf.load.p_memsz = -kPage; },
      [](TinyElf& elf) { elf.load.p_vaddr = 0xffff800000000000; },
      [](TinyElf& elf) { elf.load.p_offset = 1; },
      [](TinyElf& elf) { elf.load.p_type = PT_NULL; },
      [](TinyElf& elf) { elf.header.e_entry = kBadAddress; },
  };
  for (const auto& damage : damages) {
    TinyElf elf;
    damage(elf);
    install("program", elf.bytes());
    EXPECT_THAT(status_of_running("program"), DiesOf(SIGSEGV)) << "case " << &damage - damages;
  }
}

TEST(Elf, StartsInItsInterpreter) {
  TinyElf interpreter;
  interpreter.make_relocatable();
  interpreter.code[3] = 70;
  interpreter.load.p_flags |= PF_W;  // Older versions of Linux clear the rest of its last page.
  install("interpreter", interpreter.bytes());
  TinyElf elf;
  elf.ask_for_interpreter();
  install("program", elf.bytes());
  EXPECT_THAT(status_of_running("program"), ExitsWith(71));
}

TEST(Elf, RefusesBadInterpreters) {
  TinyElf elf;
  elf.ask_for_interpreter();
  EXPECT_THAT(try_contents(elf.bytes()), FailsWith(ENOENT));
  install("interpreter", pattern(200));
  EXPECT_THAT(try_contents(elf.bytes()), FailsWith(ELIBBAD));
  must(sys(SYS_chmod, "interpreter", 0644));
  EXPECT_THAT(try_contents(elf.bytes()), FailsWith(EACCES));
  for (const uint64_t size : {1UL, elf.extra.p_filesz - 1, 1UL << 40}) {
    elf.extra.p_filesz = size;
    EXPECT_THAT(try_contents(elf.bytes()), FailsWith(ENOEXEC)) << "a name of " << size << " bytes";
  }
}

TEST(Script, ReplacesArgumentZeroWithItsPath) {
  install_recorder();
  EXPECT_THAT(status_of_running("./record.sh", {"dropped", "kept"}), ExitsWith(0));
  EXPECT_EQ(read_file("record"), "<./record.sh><kept>");
}

TEST(Script, RestOfTheLineIsOneTrimmedArgument) {
  install_recorder();
  install("script", "#! \t./record.sh  -a \t-b  \nsecond line\n");
  EXPECT_THAT(status_of_running("script"), ExitsWith(0));
  EXPECT_EQ(read_file("record"), "<./record.sh><-a \t-b><script>");
}

TEST(Script, NeedsNoNewline) {
  install("tiny", TinyElf().bytes());
  install("script", "#!tiny");
  EXPECT_THAT(status_of_running("script"), ExitsWith(42));
}

TEST(Script, LongArgumentIsCutButLongInterpreterIsRefused) {
  install_recorder();
  const std::string start = "#!./record.sh ";
  install("script", start + std::string(300, 'x') + "\n");
  EXPECT_THAT(status_of_running("script"), ExitsWith(0));
  EXPECT_EQ(read_file("record"),
            "<./record.sh><" + std::string(255 - start.size(), 'x') + "><script>");
  EXPECT_THAT(try_contents("#!" + std::string(300, '/') + "\n"), FailsWith(ENOEXEC));
}

TEST(Script, RefusesBadInterpreters) {
  write_file("plain");
  EXPECT_THAT(try_contents("#!\n"), FailsWith(ENOEXEC));
  EXPECT_THAT(try_contents("#!  \n"), FailsWith(ENOEXEC));
  EXPECT_THAT(try_contents("#!missing\n"), FailsWith(ENOENT));
  EXPECT_THAT(try_contents("#!plain\r\n"), FailsWith(ENOENT));
  EXPECT_THAT(try_contents("#!plain\n"), FailsWith(EACCES));
  EXPECT_THAT(try_contents("#!./program\n"), FailsWith(ELOOP));
}

TEST(Script, NestsFiveDeep) {
  install("0", TinyElf().bytes());
  for (int i = 1; i <= 6; ++i) install(std::to_string(i), "#!" + std::to_string(i - 1) + "\n");
  EXPECT_THAT(status_of_running("5"), ExitsWith(46));
  EXPECT_THAT(execute("6", {"6"}), FailsWith(ELOOP));
}

long execute_at(int fd, const char* path, int flags) {
  const char* argv[] = {"program", nullptr};
  return sys(SYS_execveat, fd, path, argv, nullptr, flags);
}

TEST(Execveat, RunsRelativeToADirectoryOrByDescriptor) {
  make_directory("bin");
  install("bin/tiny", TinyElf().bytes());
  EXPECT_THAT(status_of([] { execute_at(open_file("bin"), "tiny", 0); }), ExitsWith(41));
  const int fd = open_file("bin/tiny", O_PATH | O_CLOEXEC);
  must(sys(SYS_unlink, "bin/tiny"));
  EXPECT_THAT(status_of([&] { execute_at(fd, "", AT_EMPTY_PATH); }), ExitsWith(41));
}

TEST(Execveat, RunsAMemfd) {
  const int fd = must(sys(SYS_memfd_create, "tiny", MFD_CLOEXEC));
  write_all(fd, TinyElf().bytes());
  EXPECT_THAT(status_of([&] { execute_at(fd, "", AT_EMPTY_PATH); }), ExitsWith(41));
}

TEST(Execveat, NamesAScriptThroughDevFd) {
  install_recorder();
  const int fd = open_file("record.sh");
  in_child([&] { must(execute_at(fd, "", AT_EMPTY_PATH)); });
  EXPECT_EQ(read_file("record"), "</dev/fd/" + std::to_string(fd) + ">");
  // The interpreter could not open that name once the descriptor is closed.
  EXPECT_THAT(execute_at(open_file("record.sh", O_CLOEXEC), "", AT_EMPTY_PATH), FailsWith(ENOENT));
}

TEST(Execveat, Errors) {
  install("tiny", TinyElf().bytes());
  must(sys(SYS_symlink, "tiny", "link"));
  EXPECT_THAT(execute_at(AT_FDCWD, "link", AT_SYMLINK_NOFOLLOW), FailsWith(ELOOP));
  EXPECT_THAT(execute_at(AT_FDCWD, "tiny", 1), FailsWith(EINVAL));
  EXPECT_THAT(execute_at(kBadFd, "tiny", 0), FailsWith(EBADF));
  EXPECT_THAT(execute_at(open_file("tiny"), "", 0), FailsWith(ENOENT));
  EXPECT_THAT(execute_at(open_file("tiny"), "tiny", 0), FailsWith(ENOTDIR));
  EXPECT_THAT(sys(SYS_execveat, AT_FDCWD, kBadAddress, environ, environ, 0), FailsWith(EFAULT));
}

}  // namespace
}  // namespace cordon::conformance
