#include <gmock/gmock.h>

#include "platform/base/bytes.h"
#include "tools/fuzz/program/script.h"
#include "tools/fuzz/program/survey.h"

namespace cordon::program {
namespace {

using testing::StartsWith;

std::string error_of(std::string_view text) {
  const auto program = parse(text);
  if (!program.ok()) return program.error().message;
  const auto steps = lay_out(*program);
  return steps.ok() ? "no error" : steps.error().message;
}

std::vector<Step> steps_of(std::string_view text) { return lay_out(*parse(text)).take(); }

std::string repeated(std::string_view text, size_t count) {
  std::string all;
  while (count-- > 0) all += text;
  return all;
}

TEST(TextForm, WhatIsPrintedIsReadBackTheSame) {
  constexpr std::string_view kText = R"(pipe2(pipe[>r, >w], O_CLOEXEC|O_NONBLOCK)
child = fork()
child: n = read(r, buffer(16), auto) pause 2 for 3 fail 1
write(w+1, "a\n\0\xff\"\\#"*3, auto) pause 1
writev(w, [Iovec{base="x"}, Iovec{}], auto)
open("/rw/a", O_RDWR|O_CREAT, 0644)
rt_sigaction(SIGUSR1, SignalAction{handler=HANDLER, restorer=RESTORER}, NULL, 8)
mprotect(SCRATCH+4096, 4096, PROT_READ)
execve("/bin/guest", pointer["a", NULL], NULL)
outside(WAIT, 5)
)";
  EXPECT_EQ(print(*parse(kText)), kText);
}

TEST(TextForm, SpellingIsMadeUniform) {
  EXPECT_EQ(print(*parse("# A comment\n\n  open ( \"a\" , 0x40|2 , 420, )  # = 3\r\n")),
            "open(\"a\", O_RDWR|O_CREAT, 0644)\n");
}

TEST(TextForm, ANameMeansItsLatestEarlierValue) {
  const std::vector<Step> steps = steps_of("fd = dup(0)\nfd = dup(fd)\nclose(fd)");
  EXPECT_EQ(steps[1].arguments[0].variable, steps[0].result);
  EXPECT_EQ(steps[2].arguments[0].variable, steps[1].result);
  EXPECT_NE(steps[0].result, steps[1].result);
}

TEST(TextForm, EachErrorHasItsLineNumber) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"(", "expected the name of a call at `(`"},
      {"frob()", "there is no call named frob"},
      {"close", "expected `(`, but the line ends"},
      {"close(1 2)", "expected `,` or `)` at `2)`"},
      {"close(,)", "expected a value at `,)`"},
      {"close(other)", "other is neither a constant nor set by an earlier line"},
      {"close(18446744073709551616)", "expected a number of up to 64 bits"},
      {"close(1, 2, 3, 4, 5, 6, 7)", "a call has at most 6 arguments"},
      {"fd: getpid()", "fd is not the result of an earlier fork, vfork or clone"},
      {"O_RDWR = getpid()", "O_RDWR cannot be the name of a variable"},
      {"pipe(>r)", "only what is in a list or a struct can be captured"},
      {"pipe(i32[>1])", "expected a name at `1])`"},
      {"getpid() soon", "expected pause, for, fail or the end of the line at `soon`"},
      {"getpid() pause 0", "pause takes a number from 1 to 256"},
      {"open(\"a)", "the string has no closing quote"},
      {R"(open("\q"))", R"(expected n, r, t, 0, \, " or xNN after the backslash)"},
      {"read(0, buffer(4194305))", "a size is at most 4194304"},
      {"pipe([1, 2])", "a list of integers needs their type"},
      {"pipe(Stat[1])", "Stat is not a type of integer"},
      {"pipe(i32[\"a\"])", "i32 is too narrow for a pointer"},
      {"nanosleep(Time{})", "there is no struct named `Time`"},
      {"nanosleep(Timespec{days=1})", "expected a field of Timespec (seconds, nanoseconds)"},
      {"setitimer(0, Itimerval{value=1})", "value takes a string, a struct or a list"},
      {"pipe(" + repeated("[", 20), "values nest at most 12 deep"},
      {"pipe(i32[" + repeated(">a, ", kMaxVariables), "a program has at most 512 variables"},
      {"close(auto)", "argument 1 is not a size, so it cannot be auto"},
      {"nanosleep(Timespec{seconds=auto})", "only a size or a count can be auto"},
      {"setitimer(0, Itimerval{value=\"a\"*17})", "value holds only 16 bytes"},
      {"write(1, \"ab\"*4000000)", "a program has at most 4 MiB of data"}};
  for (const auto& [line, message] : cases) {
    EXPECT_THAT(error_of("fd = dup(0)\n\n" + line + "\ngetpid()"),
                StartsWith("line 3: " + message));
  }
}

TEST(TextForm, CallsAndTasksAreLimited) {
  EXPECT_EQ(error_of(repeated("getpid()\n", kMaxCalls)), "no error");
  EXPECT_EQ(error_of(repeated("getpid()\n", kMaxCalls + 1)),
            "line 257: a program has at most 256 calls");
  EXPECT_EQ(error_of(repeated("fork()\n", kMaxTasks)),
            "line 16: a program starts at most 15 tasks");
}

TEST(TextForm, ValuesAreLimitedOverTheWholeProgram) {
  const auto list_of = [](size_t count) { return "pipe(i32[" + repeated("0,", count) + "])\n"; };
  EXPECT_EQ(error_of(list_of(65535)), "no error");
  EXPECT_THAT(error_of(list_of(65535) + "\nclose(0)"),
              StartsWith("line 3: a program has at most 65536 values"));
}

TEST(TextForm, FieldsThatAreLeftOutCountAsValues) {
  EXPECT_THAT(error_of("pipe([" + repeated("Statx{},", 8192) + "])"),
              StartsWith("line 1: a program has at most 65536 values"));
}

TEST(Layout, EachStringEndsInZeroAndHasMemoryOfItsOwn) {
  const std::vector<Step> steps = steps_of("write(1, \"ab\"*8, auto)\nchdir(\"c\")");
  EXPECT_EQ(steps[0].arguments[1].constant, kData.start.value);
  EXPECT_EQ(steps[0].arguments[2].constant, 16);
  EXPECT_EQ(as_text(steps[0].data), repeated("ab", 8) + std::string(16, '\0'));
  EXPECT_EQ(steps[1].arguments[0].constant, kData.start.value + 32);
}

TEST(Layout, APointerInAStructLeadsToItsValue) {
  const Step step = steps_of(R"(readv(0, [OutIovec{base=buffer(5)}, OutIovec{}], auto))")[0];
  EXPECT_EQ(step.arguments[2].constant, 2);
  EXPECT_EQ(load<uint64_t>(step.data, 0), kBuffers.start.value);
  EXPECT_EQ(load<uint64_t>(step.data, 8), 5);
  ASSERT_EQ(step.outputs.size(), 1);
  EXPECT_EQ(step.outputs[0].range.size(), 5);
}

TEST(Layout, APortIsBigEndian) {
  const Step step = steps_of("bind(3, Address4{port=0x1234}, auto)")[0];
  EXPECT_EQ(as_text(step.data).substr(0, 4), std::string_view("\2\0\x12\x34", 4));
  EXPECT_EQ(step.arguments[2].constant, 16);
}

TEST(Layout, VariablesFlowThroughMemory) {
  const std::vector<Step> steps = steps_of("pipe(i32[>r, >w])\npoll([PollEntry{fd=w+1}], 1, 0)");
  ASSERT_EQ(steps[0].captures.size(), 2);
  EXPECT_EQ(steps[0].captures[1].address.value, kData.start.value + 4);
  ASSERT_EQ(steps[1].inputs.size(), 1);
  EXPECT_EQ(steps[1].inputs[0].operand.variable, steps[0].captures[1].operand.variable);
  EXPECT_EQ(steps[1].inputs[0].operand.constant, 1);
}

TEST(Layout, TasksAreNumberedAsTheyStart) {
  const std::vector<Step> steps = steps_of("a = fork()\na: b = vfork()\nb: getpid()");
  EXPECT_EQ(steps[1].task, 1);
  EXPECT_EQ(steps[1].new_task, 2);
  EXPECT_EQ(steps[2].task, 2);
}

TEST(Survey, OnlyAShortTimeoutIsWaitedFor) {
  const auto timeout = [](std::string_view call) { return short_timeout(parse(call)->calls[0]); };
  EXPECT_EQ(timeout("nanosleep(Timespec{nanoseconds=20000000})"), 21);
  EXPECT_EQ(timeout("poll(NULL, 0, 300)"), 301);
  EXPECT_EQ(timeout("poll(NULL, 0, -1)"), 0);
  EXPECT_EQ(timeout("nanosleep(Timespec{seconds=5})"), 0);
}

}  // namespace
}  // namespace cordon::program
