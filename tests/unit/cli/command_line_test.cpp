#include "tools/cordon/cli/command_line.h"

#include <gmock/gmock.h>

#include "tests/unit/cli/fake_host.h"

namespace cordon::cli {
namespace {

using control::Sharing;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;
using Words = std::vector<std::string>;

DoCommand parse_do(Words words) {
  words.insert(words.begin(), "do");
  return std::get<DoCommand>(*parse_command_line(words, FakeHost()));
}

std::string error_of(const Words& words) {
  const auto command = parse_command_line(words, FakeHost());
  return command.ok() ? "no error" : command.error().message;
}

Words spelled(const std::vector<Variable>& variables) {
  Words words;
  for (const auto& [name, value] : variables) words.push_back(value ? name + "=" + *value : name);
  return words;
}

Words read_variables(std::string_view text) {
  const auto variables = parse_environment_file(text);
  return variables.ok() ? spelled(*variables) : Words{variables.error().message};
}

TEST(CommandLine, EverythingAfterTheCommandIsItsOwn) {
  const Words arguments{"echo", "-e", "--help", "--", "[a,b]", "", "%%", "++", "doctor"};
  EXPECT_EQ(parse_do(arguments).arguments, arguments);
  EXPECT_THAT(parse_do({"--strace", "--", "--strace", "--"}).arguments,
              ElementsAre("--strace", "--"));
}

TEST(CommandLine, TakesValuesInEachOfDockersSpellings) {
  const auto command = parse_do({"-e", "A=1", "-eB=2", "-e=C=3", "--env", "D=[x,y]",
                                 "--env=E=", "-e", "F", "-e", "[G,H]", "env"});
  EXPECT_THAT(spelled(command.options.variables),
              ElementsAre("A=1", "B=2", "C=3", "D=[x,y]", "E=", "F", "[G,H]"));
}

TEST(CommandLine, TheLastOfARepeatedOptionWins) {
  const auto options =
      parse_do({"--workspace", "none", "-w", "/a", "--workspace=ro", "--workdir", "/b", "ls"})
          .options;
  EXPECT_FALSE(options.no_workspace);
  EXPECT_EQ(options.workspace, Sharing::kReadOnly);
  EXPECT_EQ(options.directory, "/b");
}

TEST(CommandLine, VolumesAreWritableUnlessTheySayOtherwise) {
  const auto volumes = parse_do({"-v", "a b:/c", "--volume", "/d:/e:cow", "ls"}).options.volumes;
  ASSERT_EQ(volumes.size(), 2);
  EXPECT_EQ(volumes[0].source, "a b");
  EXPECT_EQ(volumes[0].sharing, Sharing::kReadWrite);
  EXPECT_EQ(volumes[1].target, "/e");
  EXPECT_EQ(volumes[1].sharing, Sharing::kCopyOnWrite);
}

TEST(CommandLine, CapabilitiesHaveLinuxsNumbers) {
  const auto options = parse_do({"--cap-add", "CAP_CHOWN,net_raw", "--cap-add=Checkpoint_Restore",
                                 "--cap-drop", "all", "ls"})
                           .options;
  EXPECT_EQ(options.added_capabilities.named, 1 | 1 << 13 | uint64_t{1} << 40);
  EXPECT_TRUE(options.dropped_capabilities.all);
}

TEST(CommandLine, ErrorsNameTheOptionAndTheValue) {
  EXPECT_THAT(error_of({}), HasSubstr("no command"));
  EXPECT_THAT(error_of({"ls"}), HasSubstr("unknown command 'ls'"));
  EXPECT_THAT(error_of({"do", "--"}), HasSubstr("no command to run"));
  EXPECT_THAT(error_of({"do", "--wrong=1", "ls"}), HasSubstr("unknown option '--wrong'"));
  EXPECT_THAT(error_of({"do", "-w", "--", "ls"}), HasSubstr("-w needs a value"));
  EXPECT_THAT(error_of({"do", "--rootfs=", "ls"}), HasSubstr("--rootfs '': the value is empty"));
  EXPECT_THAT(error_of({"do", "--workspace", "RW", "ls"}), HasSubstr("--workspace 'RW': expected"));
  EXPECT_THAT(error_of({"do", "-v", "/a", "ls"}), HasSubstr("--volume '/a': expected SRC:DST"));
  EXPECT_THAT(error_of({"do", "-v", "/a:ro", "ls"}), HasSubstr("DST must be an absolute path"));
  EXPECT_THAT(error_of({"do", "-v", "/a:/b:z", "ls"}), HasSubstr("ro, rw or cow"));
  EXPECT_THAT(error_of({"do", "-e", "=1", "ls"}), HasSubstr("no name"));
  EXPECT_THAT(error_of({"do", "--cap-drop", "FLY", "ls"}), HasSubstr("'FLY' is not"));
  EXPECT_THAT(error_of({"do", "--hostname", "a b", "ls"}), HasSubstr("--hostname"));
  EXPECT_THAT(error_of({"do", "--hostname", std::string(65, 'a'), "ls"}), HasSubstr("1 to 64"));
  EXPECT_THAT(error_of({"syscalls", "--json", "--markdown"}), HasSubstr("choose one"));
  EXPECT_THAT(error_of({"doctor", "now"}), HasSubstr("unexpected argument 'now'"));
}

TEST(EnvironmentFile, TakesValuesAsTheyStand) {
  EXPECT_THAT(read_variables("# note\n\n \tA=1 # kept \n  # note\nB=\"q\"\nC=\nD \nE=a=b"),
              ElementsAre("A=1 # kept ", "B=\"q\"", "C=", "D", "E=a=b"));
}

TEST(EnvironmentFile, AcceptsOtherSystemsLineEndsAndAByteOrderMark) {
  EXPECT_THAT(read_variables("\xef\xbb\xbf"
                             "A=1\r\n\r\nB\r\n"),
              ElementsAre("A=1", "B"));
  EXPECT_THAT(read_variables("A=1\rB=2\r"), ElementsAre("A=1", "B=2"));
}

TEST(EnvironmentFile, RefusesWhatItWouldMisreadWithoutQuotingTheValue) {
  EXPECT_THAT(read_variables("A=1\nexport B=hunter2"),
              ElementsAre(testing::AllOf(HasSubstr("line 2"), HasSubstr("'export'"),
                                         Not(HasSubstr("hunter2")))));
  EXPECT_THAT(read_variables("A = 1"), ElementsAre(HasSubstr("line 1: there is a blank")));
  EXPECT_THAT(read_variables("\n=1"), ElementsAre(HasSubstr("line 2: the variable has no name")));
  EXPECT_THAT(read_variables({"\xff\xfe"
                              "A\0=\0",
                              6}),
              ElementsAre(HasSubstr("UTF-16")));
}

}  // namespace
}  // namespace cordon::cli
