// `cordon do` on a terminal, mostly under an interactive bash.
#include "tests/cli/terminal.h"

#include <fcntl.h>

namespace cordon::test {
namespace {

using testing::HasSubstr;
using testing::Not;

TEST_F(Terminal, HasTheCallersSettingsAndSize) {
  start_shell();
  run("stty erase ^H -ixon");
  EXPECT_EQ(run("c stty -a"), run("stty -a"));
  EXPECT_EQ(run("c sh -c 'test -t 0 && test -t 2 && echo yes >/dev/tty'"), "yes\r\n");
  EXPECT_EQ(run("c sh -c 'test -t 1 || echo no' | cat"), "no\r\n");
}

TEST_F(Terminal, OutputIsWholeAndUnchanged) {
  start_shell();
  EXPECT_TRUE(run("c seq 50000") == run("seq 50000"));
  EXPECT_EQ(run("c printf 'a\\r\\nb\\rc'"), "a\r\r\nb\rc");
}

TEST_F(Terminal, AFullScreenProgramGetsBareLineFeeds) {
  start_shell();
  enter("c sh -c 'stty raw -echo; head -c1; printf \"a\\nb\"'");
  await_raw();
  type("x");
  EXPECT_THAT(until("prompt> "), HasSubstr("xa\nb"));
  EXPECT_EQ(run("c sh -c 'stty -opost; echo bare'"), "bare\n");
  EXPECT_EQ(run("echo after"), "after\r\n");
}

TEST_F(Terminal, LinesAreEditedAndEchoedOnce) {
  start_shell();
  const std::string settings = run("stty -g");
  enter("c tr a-z A-Z");
  await_raw();
  type("onx\177e\r\4");
  EXPECT_EQ(until("prompt> "), "onx\b \be\r\nONE\r\n");
  EXPECT_EQ(run("stty -g"), settings);
}

TEST_F(Terminal, AnEndOfFileMayBeTypedAhead) {
  type("abc\n\4");
  start("exec \"$cordon\" do wc -c");
  until("4\r\n");
  EXPECT_EQ(child->exit_status(), 0);
}

TEST_F(Terminal, KeysThatTheCommandDoesNotReadStayForTheShell) {
  start_shell();
  enter("c sh -c 'echo started; sleep 1'");
  until("started");
  EXPECT_FALSE(is_raw());
  type("echo $((6 * 7))\n");
  until("42");
}

TEST_F(Terminal, APagerHasTheKeyboard) {
  start_shell();
  enter("c sh -c 'echo page; sleep 1' | { head -1; read -r key </dev/tty; echo \"<$key>\"; }");
  until("page");
  type("q\n");
  until("<q>");
}

TEST_F(Terminal, PipedInputLeavesItAloneUntilTheCommandAsks) {
  start_shell();
  EXPECT_EQ(run("echo x | c cat"), "x\r\n");
  enter("echo x | c sh -c 'cat; read -r key </dev/tty; echo \"<$key>\"'");
  await_raw();
  type("y\r");
  until("<y>");
}

TEST_F(Terminal, WaitingForInputTakesTheKeyboard) {
  start_shell();
  for (const std::string kind : {"Select", "Poll", "Epoll"}) {
    enter("c python3 -c 'from selectors import *; s = " + kind +
          "Selector(); s.register(0, EVENT_READ); s.select(); print(input().upper())'");
    await_raw();
    type("key\r");
    EXPECT_EQ(until("prompt> "), "key\r\nKEY\r\n") << kind;
  }
}

TEST_F(Terminal, AJobThatWaitsInTheBackgroundGetsKeysAfterFg) {
  start_shell();
  enter(
      "c python3 -c 'import select; print(6 * 7); select.select([0], [], []); "
      "print(input().upper())' &");
  until("42\r\n");
  usleep(200'000);
  enter("fg");
  EXPECT_TRUE(Child::eventually([&] { return tcgetpgrp(master.get()) != child->pid(); }));
  type("key\r");
  EXPECT_THAT(until("KEY"), Not(HasSubstr("Stopped")));
}

TEST_F(Terminal, CtrlCEndsTheCommandAndTheScriptAroundIt) {
  start_shell();
  for (const std::string command : {"sleep 100", "cat"}) {
    enter("bash -c '\"$cordon\" do sh -c \"echo started; exec " + command + "\"; echo went on'");
    until("started");
    if (command == "cat") await_raw();
    type("\3");
    EXPECT_THAT(until("prompt> "), Not(HasSubstr("went on")));
    EXPECT_EQ(run("echo $?"), "130\r\n");
  }
}

TEST_F(Terminal, CtrlCIsAnExitStatusWithoutAShell) {
  start("exec \"$cordon\" do cat");
  await_raw();
  type("\3");
  EXPECT_EQ(child->exit_status(), 130);
  EXPECT_FALSE(is_raw());
}

TEST_F(Terminal, CtrlZAndFg) {
  start_shell();
  enter("c tr a-z A-Z | cat");
  await_raw();
  type("\32");
  EXPECT_THAT(until("prompt> "), HasSubstr("Stopped"));
  enter("fg");
  await_raw();
  type("back\r\4");
  EXPECT_THAT(until("prompt> "), HasSubstr("BACK\r\n"));
}

TEST_F(Terminal, CtrlZAndBg) {
  start_shell();
  enter("c sh -c 'trap \"echo $((6 * 7)); exit 0\" CONT; echo started; sleep 100 & wait'");
  until("started");
  type("\32");
  EXPECT_THAT(until("prompt> "), HasSubstr("Stopped"));
  enter("bg");
  until("42");
  until("Done");
}

TEST_F(Terminal, CtrlZDoesNothingWithoutAShell) {
  start("exec \"$cordon\" do tr a-z A-Z");
  await_raw();
  type("\32");
  until("^Z");
  usleep(500'000);
  await_raw();
  type("alive\r");
  until("ALIVE");
}

TEST_F(Terminal, ABackgroundJobRunsUntilItReads) {
  start_shell();
  enter("c sh -c 'sleep 0.2; echo $((6 * 7))' &");
  until("42");
  EXPECT_THAT(until("Done"), Not(HasSubstr("Stopped")));
  enter("c tr a-z A-Z &");
  until("Stopped");
  EXPECT_FALSE(is_raw());
  enter("fg");
  await_raw();
  type("back\r");
  until("BACK");
}

TEST_F(Terminal, AShellInsideHasJobControlOfItsOwn) {
  start_shell();
  enter("c -e PS1=in\\>\\  bash --norc");
  until("in> ");
  await_raw();
  type("sh -c 'echo $((6 * 7)); exec sleep 100'\r");
  until("42");
  type("\32");
  until("Stopped");
  until("in> ");
  // Until bash hears of the job's end, it would refuse to leave a stopped job behind.
  type("kill -9 %1; disown -a; exit 3\r");
  until("prompt> ");
  EXPECT_EQ(run("echo $?"), "3\r\n");
}

TEST_F(Terminal, ResizingReachesTheCommand) {
  start("exec \"$cordon\" do sh -c 'trap \"stty size\" WINCH; echo started; sleep 100 & wait'");
  until("started");
  const winsize size{.ws_row = 50, .ws_col = 132};
  ASSERT_EQ(ioctl(master.get(), TIOCSWINSZ, &size), 0);
  until("50 132");
}

TEST_F(Terminal, IsRestoredWhenTheCommandIsKilled) {
  start("exec \"$cordon\" do sh -c 'stty raw; sleep 100'");
  await_raw();
  kill(child->pid(), SIGTERM);
  EXPECT_EQ(child->exit_status(), 128 + SIGTERM);
  EXPECT_FALSE(is_raw());
}

TEST_F(Terminal, IsRestoredWhenTheLauncherCrashes) {
  start("ulimit -c 0; exec \"$cordon\" do cat");
  await_raw();
  kill(child->pid(), SIGSEGV);
  EXPECT_TRUE(Child::eventually([&] { return !is_raw(); }));
}

TEST_F(Terminal, AHangUpEndsTheCommand) {
  start("exec \"$cordon\" do sh -c 'echo started; exec sleep 100'");
  until("started");
  master.reset();
  EXPECT_EQ(child->exit_status(), 128 + SIGHUP);
}

TEST_F(Terminal, OneLineTellsOfDiscardedChanges) {
  start_shell();
  run("cd \"$(mktemp -d /tmp/cordon-test.XXXXXX)\"");
  EXPECT_THAT(run("c touch a b"),
              testing::MatchesRegex("cordon: discarded 2 changes in [^\n]*--workspace rw\r\n"));
  EXPECT_EQ(run("c touch /tmp/a"), "");
  EXPECT_EQ(run("c touch a 2>&1 | cat"), "");
  EXPECT_EQ(run("rmdir \"$PWD\""), "");
}

}  // namespace
}  // namespace cordon::test
