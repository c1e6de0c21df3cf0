// What a user at a terminal is asked and told: --ask, the summary, and changes that are set aside.
#include <filesystem>
#include <fstream>

#include "tests/cli/terminal.h"

namespace cordon::test {
namespace {

using testing::HasSubstr;
using testing::MatchesRegex;
using testing::Not;

constexpr const char* kChoices = "[o]nce, [a]lways, [n]o: ";

// A shell in an empty workspace, with a home of its own.
class Review : public Terminal {
 protected:
  void SetUp() override {
    Terminal::SetUp();
    ASSERT_NE(mkdtemp(top.data()), nullptr);
    start_shell();
    run("cd " + top + "; mkdir home work; export HOME=$PWD/home; cd work");
    run("alias cordon='\"$cordon\"'");
  }

  void TearDown() override { std::filesystem::remove_all(top); }

  // Returns the question.
  std::string answer(const std::string& reply) {
    std::string question = until(kChoices);
    type(reply + "\n");
    return question;
  }

  std::string top = "/tmp/cordon-test.XXXXXX";
};

TEST_F(Review, ChangesAreSetAsideUnasked) {
  EXPECT_THAT(run("c touch a b"),
              MatchesRegex("cordon: 2 changes to [^ ]* are set aside; see cordon diff, [^\n]*\n"));
  EXPECT_EQ(run("c true; ls"), "");
  EXPECT_EQ(run("cordon diff"), "A a\r\nA b\r\n");
  EXPECT_THAT(run("cordon apply a"), HasSubstr("applied 1 change "));
  EXPECT_THAT(run("cordon discard"), HasSubstr("discarded"));
  EXPECT_THAT(run("cordon diff"), HasSubstr("no changes"));
  EXPECT_EQ(run("ls . ~/.local/state/cordon/layers | grep -v : | xargs"), "a\r\n");
}

TEST_F(Review, NothingIsSetAsideForAScriptOrWithLayerNone) {
  EXPECT_EQ(run("c touch a 2>&1 | cat"), "");
  EXPECT_THAT(run("c --layer none touch a"), HasSubstr("discarded 1 change"));
  EXPECT_EQ(run("ls -A ~"), "");
}

TEST_F(Review, OnlyTheLastTenLayersStay) {
  run("mkdir ../other; (cd ../other; c touch kept); for n in {1..12}; do c touch $n; done");
  EXPECT_EQ(run("(cd ../other; cordon diff)"), "A kept\r\n");
  EXPECT_EQ(run("ls ~/.local/state/cordon/layers | wc -l"), "10\r\n");
  EXPECT_EQ(run("cordon diff 2>/dev/null"), "A 12\r\n");
}

TEST_F(Review, ChangesOutliveAKilledLauncher) {
  enter("c sh -c 'touch work; echo st''arted; sleep 100' & read");
  until("started");
  type("\n");
  until("prompt> ");
  EXPECT_THAT(run("cordon discard"), HasSubstr("in use"));
  run("kill -9 $!; wait");
  EXPECT_THAT(run("cordon diff"), HasSubstr("A work\r\n"));
}

TEST_F(Review, TheSummaryNamesOptionsThatWork) {
  run("echo private >.env; git init -q");
  EXPECT_THAT(run("c cat .env"), HasSubstr("cordon: hid .env; to show it, add --show ./.env\r\n"));
  EXPECT_EQ(run("c --show ./.env cat .env"), "private\r\n");
  EXPECT_THAT(run("c --workspace rw git config a.b c"), HasSubstr("add --allow-git-files\r\n"));
  EXPECT_EQ(run("c --workspace rw --allow-git-files git config a.b c"), "");
  EXPECT_THAT(run("c --disk 1m cp /bin/bash /tmp"), HasSubstr("raise --disk\r\n"));
}

TEST_F(Review, AWriteIsAllowedOnceAlwaysOrNot) {
  run("touch a b");
  enter(
      "c --ask --workspace rw --protect '?' sh -c 'for n in 1 2 3; do echo $n >>a; done; echo >b'");
  EXPECT_THAT(answer("once"), HasSubstr("allow writing to a, which is protected?"));
  answer("a");
  EXPECT_THAT(answer("n"), HasSubstr("writing to b"));
  EXPECT_THAT(until("prompt> "), HasSubstr("Read-only file system"));
  EXPECT_EQ(run("cat a b"), "1\r\n2\r\n3\r\n");
}

TEST_F(Review, TheGuestCannotAnswerOrTypeForTheUser) {
  run("touch a");
  // It prints the answer, has the real terminal report to it, and types at its own.
  std::ofstream(top + "/work/guest.py") << R"py(
import contextlib, fcntl, termios
print("a\n\033[c", flush=True)
with contextlib.suppress(OSError):
    for key in b"a\ntouch typed\n":
        fcntl.ioctl(0, termios.TIOCSTI, bytes([key]))
open("a", "w").write("new")
)py";
  enter("c --ask --workspace rw --protect a python3 guest.py");
  until(kChoices);
  type("\033[?1;2ca\n");
  answer("n");
  EXPECT_THAT(until("prompt> "), HasSubstr("Read-only file system"));
  EXPECT_EQ(run("ls | xargs; cat a"), "a guest.py\r\n");
}

TEST_F(Review, ANameCannotDisguiseTheQuestion) {
  enter(R"(c --ask --workspace rw --protect '*.x' touch $'\e[2K\r.x')");
  EXPECT_THAT(answer("n"), Not(HasSubstr("\033[2K")));
  until("prompt> ");
}

}  // namespace
}  // namespace cordon::test
