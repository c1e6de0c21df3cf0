#include "tools/cordon/cli/plan.h"

#include <gmock/gmock.h>

#include "tests/unit/cli/fake_host.h"
#include "tools/cordon/cli/advice.h"
#include "tools/cordon/cli/command_line.h"

namespace cordon::cli {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::EndsWith;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::IsSupersetOf;
using testing::Not;
using Words = std::vector<std::string>;

// `words` follow "cordon do".
Outcome<Plan> try_plan(const FakeHost& host, Words words) {
  words.insert(words.begin(), "do");
  words.emplace_back("true");
  const auto command = std::get<DoCommand>(*parse_command_line(words, host));
  return make_plan(command.options, command.arguments, host);
}

Plan plan(const FakeHost& host, const Words& words = {}) { return try_plan(host, words).take(); }

std::string error_of(const FakeHost& host, const Words& words) {
  const auto outcome = try_plan(host, words);
  return outcome.ok() ? "no error" : outcome.error().message;
}

// Host trees as "SRC:DST:MODE", symlinks as "PATH->TARGET", the rest by their paths.
Words mounts(const Plan& plan) {
  const sandbox::Container container = plan.layout.container("");
  Words words;
  for (const control::Mount& mount : container.mounts) {
    std::string word = mount.path;
    if (const auto* tree = std::get_if<control::HostTree>(&mount.source)) {
      word.insert(0, container.exports.at(tree->export_index).path + ":");
      word += std::array{":ro", ":rw", ":cow"}.at(static_cast<size_t>(tree->sharing));
    } else if (const auto* link = std::get_if<control::Symlink>(&mount.source)) {
      word += "->" + link->target;
    }
    words.push_back(word);
  }
  return words;
}

// The host paths given, apart from the system's.
Words exports(const Plan& plan) {
  Words paths;
  for (const auto& source : plan.layout.container("").exports) {
    if (source.path != "/usr" && source.path != "/etc") paths.push_back(source.path);
  }
  return paths;
}

sandbox::HostPath source_at(const Plan& plan, std::string_view path) {
  return plan.layout.tree_at(path)->source;
}

TEST(Plan, GivesTheSystemAndTheCurrentDirectoryAndNothingElse) {
  const Plan result = plan(FakeHost());
  EXPECT_THAT(mounts(result),
              IsSupersetOf({"/usr:/usr:cow", "/etc:/etc:cow", "/bin->usr/bin", "/tmp", "/proc",
                            "/home/ada", "/home/ada/project:/home/ada/project:cow"}));
  EXPECT_EQ(mounts(result).front(), "/");
  EXPECT_THAT(exports(result), ElementsAre("/home/ada/project"));
  EXPECT_EQ(result.command.directory, "/home/ada/project");
  EXPECT_EQ(result.command.uid, FakeHost::kUser);
  EXPECT_EQ(result.command.capabilities, 0);
}

TEST(Plan, MountsTheDirectoriesOfAnUnmergedSystem) {
  FakeHost host;
  host.directory("/bin");
  EXPECT_THAT(mounts(plan(host)), Contains("/bin:/bin:cow"));
}

TEST(Plan, KeepsSecretsInEtcHiddenEvenWhenItIsTheWorkspace) {
  for (const char* directory : {"/home/ada/project", "/etc"}) {
    const auto etc = source_at(plan(FakeHost(directory)), "/etc");
    EXPECT_TRUE(etc.public_only);
    EXPECT_THAT(etc.hidden, IsSupersetOf({"shadow", "ssl/private", "ssh/ssh_host_rsa_key"}));
  }
}

TEST(Workspace, IsTheEnclosingRepository) {
  FakeHost host("/tmp/repository/a/b");
  host.git_directory("/tmp/repository/.git");
  host.directory("/tmp/repository/a/.git");  // Empty, so git passes over it too.
  const Plan result = plan(host, {"--workspace", "rw"});
  EXPECT_THAT(exports(result), ElementsAre("/tmp/repository"));
  EXPECT_THAT(mounts(result), Contains("/tmp/repository:/tmp/repository:rw"));
  EXPECT_EQ(result.command.directory, "/tmp/repository/a/b");
}

TEST(Workspace, IgnoresARepositoryThatAStrangerPutAboveIt) {
  FakeHost host("/tmp/mine");
  host.git_directory("/tmp/.git");
  host.give("/tmp", 0);
  host.give("/tmp/.git", 666);
  EXPECT_THAT(exports(plan(host)), ElementsAre("/tmp/mine"));
}

TEST(Workspace, BringsAWorktreesCommonDirectoryOnlyIfThatPointsBack) {
  FakeHost host("/src/topic");
  host.git_directory("/src/main/.git");
  host.file("/src/topic/.git", "gitdir: ../main/.git/worktrees/topic\n");
  host.file("/src/main/.git/worktrees/topic/commondir", "../..\n");
  host.file("/src/main/.git/worktrees/topic/gitdir", "/src/topic/.git\n");
  EXPECT_THAT(exports(plan(host)), ElementsAre("/src/topic", "/src/main/.git"));

  host.file("/src/main/.git/worktrees/topic/gitdir", "/src/other/.git\n");
  EXPECT_THAT(exports(plan(host)), ElementsAre("/src/topic"));
}

TEST(Workspace, CannotClaimAnotherRepositoryWithFilesOfItsOwn) {
  FakeHost host("/src/download");
  host.git_directory("/src/private/.git");
  host.file("/src/download/.git", "gitdir: fake\n");
  host.file("/src/download/fake/commondir", "/src/private/.git\n");
  host.file("/src/download/fake/gitdir", "/src/download/.git\n");
  EXPECT_THAT(exports(plan(host)), ElementsAre("/src/download"));

  host.file("/src/download/.git", "gitdir: /src/private/.git\n");
  EXPECT_THAT(exports(plan(host)), ElementsAre("/src/download"));
}

TEST(Workspace, BringsASubmodulesGitDirectory) {
  FakeHost host("/src/top/part");
  host.git_directory("/src/top/.git/modules/part");
  host.file("/src/top/.git/modules/part/config", "[core]\n\tworktree = ../../../part\n");
  host.file("/src/top/part/.git", "gitdir: ../.git/modules/part\n");
  EXPECT_THAT(exports(plan(host)), ElementsAre("/src/top/part", "/src/top/.git/modules/part"));
}

TEST(Workspace, CannotClaimADirectoryAboveItAsASubmodule) {
  for (const std::string above : {"/home/ada", "/home/ada/downloads"}) {
    FakeHost host(above + "/p");
    host.git_directory(above);
    host.file(above + "/config", "[core]\nworktree = p\n");
    host.file(above + "/p/.git", "gitdir: ..\n");
    EXPECT_THAT(exports(plan(host)), ElementsAre(above + "/p"));
    EXPECT_THAT(plan(host).warnings, IsEmpty());
  }
}

void link_worktree(FakeHost& host, const std::string& common) {
  const std::string& tree = host.caller().directory;
  host.git_directory(common);
  host.file(tree + "/.git", "gitdir: " + common + "/worktrees/w\n");
  host.file(common + "/worktrees/w/commondir", "../..\n");
  host.file(common + "/worktrees/w/gitdir", tree + "/.git\n");
}

TEST(Workspace, CannotClaimAWideOrSecretDirectoryAsAWorktree) {
  for (const char* common : {"/home/ada", "/home", "/tmp", "/home/ada/.ssh", "/etc/docker"}) {
    FakeHost host;
    link_worktree(host, common);
    EXPECT_THAT(exports(plan(host)), ElementsAre("/home/ada/project")) << common;
  }
}

TEST(Workspace, InABareRepositoryGetsOnlyGitsOwnEntries) {
  FakeHost host("/src/bare/trees/topic");
  link_worktree(host, "/src/bare");
  host.file("/src/bare/notes");
  host.file("/src/bare/trees/other/.env");
  EXPECT_THAT(source_at(plan(host), "/src/bare").hidden, ElementsAre("trees/other", "notes"));

  for (int i = 0; i < 200; ++i) host.file("/src/bare/" + std::to_string(i));
  EXPECT_THAT(exports(plan(host)), ElementsAre("/src/bare/trees/topic"));
  EXPECT_THAT(plan(host).warnings, ElementsAre(EndsWith("--workspace-root /src/bare")));
}

TEST(Workspace, SaysWhichVolumesGitLacks) {
  FakeHost host;
  host.git_directory("/src/apart.git");
  host.git_directory("/src/origin/.git");
  host.directory("/home/ada/.ssh");
  host.file("/home/ada/project/.git", "gitdir: /src/apart.git\n");
  host.file("/src/apart.git/objects/info/alternates", "/home/ada/.ssh\n/src/origin/.git/objects\n");
  const std::string directory = "/src/apart.git:/src/apart.git:cow";
  const std::string objects = "/src/origin/.git/objects:/src/origin/.git/objects:ro";
  EXPECT_THAT(exports(plan(host)), ElementsAre("/home/ada/project"));
  EXPECT_THAT(plan(host).warnings, ElementsAre(EndsWith(directory), EndsWith(objects)));
  EXPECT_THAT(plan(host, {"-v", directory, "-v", objects}).warnings, IsEmpty());
}

TEST(Plan, MountsNoSecretAsATreeOfItsOwn) {
  FakeHost host("/etc/letsencrypt/live");
  host.link("/home/ada/.pyenv", "/etc/letsencrypt");
  EXPECT_THAT(exports(plan(host)), IsEmpty());
  EXPECT_EQ(plan(host).command.directory, "/home/ada");
}

TEST(Workspace, IsNeverHomeOrTheRootUnasked) {
  for (const std::string directory : {"/home/ada", "/"}) {
    const FakeHost host(directory);
    EXPECT_THAT(exports(plan(host)), IsEmpty());
    EXPECT_EQ(plan(host).command.directory, directory);
    EXPECT_THAT(plan(host).warnings, ElementsAre(EndsWith("--workspace-root " + directory)));
    EXPECT_THAT(plan(host, {"--workspace", "none"}).warnings, IsEmpty());
    EXPECT_THAT(error_of(host, {"--workspace", "rw"}), EndsWith("--workspace-root " + directory));
    EXPECT_THAT(exports(plan(host, {"--workspace-root", "."})), ElementsAre(directory));
  }
  EXPECT_THAT(exports(plan(FakeHost("/home/ada", {{"HOME", "/tmp/elsewhere"}}))), IsEmpty());
}

TEST(Workspace, PassesOverARepositoryOfDotFiles) {
  FakeHost host;
  host.git_directory("/home/ada/.git");
  EXPECT_THAT(exports(plan(host)), ElementsAre("/home/ada/project"));
}

TEST(Workspace, AboveHomeLeavesHomeEmpty) {
  const FakeHost host("/home");
  EXPECT_THAT(source_at(plan(host), "/home").hidden, Contains("ada"));
  EXPECT_FALSE(plan(host).layout.mirrors("/home/ada/.ssh"));
  EXPECT_THAT(error_of(host, {"--workspace", "ro"}), HasSubstr("--workspace-root /home"));
  EXPECT_TRUE(plan(host, {"--workspace-root", "/home"}).layout.mirrors("/home/ada/.ssh"));
}

TEST(Workspace, WithNoneTheCommandStartsAtHome) {
  const Plan result = plan(FakeHost(), {"--workspace", "none"});
  EXPECT_THAT(exports(result), IsEmpty());
  EXPECT_EQ(result.command.directory, "/home/ada");
}

TEST(Home, HoldsToolchainsWithoutTheirCredentials) {
  FakeHost host("/tmp/w");
  for (const char* path : {".cargo", ".pyenv", ".local/bin", ".local/share/keyrings", ".ssh"}) {
    host.directory(join_path("/home/ada", path));
  }
  const Plan result = plan(host);
  EXPECT_THAT(exports(result),
              testing::UnorderedElementsAre("/tmp/w", "/home/ada/.cargo", "/home/ada/.pyenv",
                                            "/home/ada/.local/bin"));
  EXPECT_THAT(mounts(result), Contains("/home/ada/.local"));
  EXPECT_THAT(source_at(result, "/home/ada/.cargo").hidden,
              ElementsAre("credentials", "credentials.toml"));

  host.file("/home/ada/.cargo/config.toml", "[registry]\ntoken = \"secret\"\n");
  EXPECT_THAT(source_at(plan(host), "/home/ada/.cargo").hidden, Contains("config.toml"));
}

TEST(Home, HidesTheNpmrcOfEachVersionOfNode) {
  for (const std::string version :
       {".nvm/versions/node/v20", ".volta/tools/image/node/20", ".asdf/installs/nodejs/20",
        ".local/share/fnm/node-versions/v20/installation", ".local/share/mise/installs/node/20"}) {
    FakeHost host;
    const std::string file = "/home/ada/" + version + "/etc/npmrc";
    host.file(file);
    const auto source = source_at(plan(host), file);
    EXPECT_THAT(source.hidden, Contains(relative_path(file, source.path)));
  }
}

TEST(Home, FollowsToolchainsThatHaveMoved) {
  FakeHost host("/tmp/w", {{"CARGO_HOME", "/usr/local/cargo"}, {"NVM_DIR", "/home"}});
  host.directory("/usr/local/cargo");
  host.directory("/data/pyenv");
  host.link("/home/ada/.pyenv", "/data/pyenv");
  host.link("/home/ada/.rustup", ".");
  const Plan result = plan(host);
  EXPECT_THAT(exports(result),
              testing::UnorderedElementsAre("/tmp/w", "/data/pyenv", "/usr/local/cargo"));
  EXPECT_THAT(mounts(result), Contains("/home/ada/.pyenv->/data/pyenv"));
  EXPECT_THAT(source_at(result, "/usr/local/cargo").hidden, Contains("credentials.toml"));
  EXPECT_THAT(result.command.environment, Contains("CARGO_HOME=/usr/local/cargo"));
}

TEST(Home, MayLieBehindASymlink) {
  FakeHost host("/var/home/ada");
  host.link("/home", "var/home");
  EXPECT_THAT(mounts(plan(host)), IsSupersetOf({"/home->var/home", "/var/home/ada"}));
  EXPECT_THAT(exports(plan(host)), IsEmpty());
}

TEST(Volumes, ComeAfterTheirParentsAndReplaceDefaults) {
  FakeHost host;
  host.directory("/home/ada/.cargo");
  host.file("/home/ada/project/file");
  const Plan result = plan(host, {"-v", "file:/a/b/../c/:ro", "-v", "/var/log:/a:cow", "-v",
                                  "/tmp:/etc", "-v", "~/project:/home/ada"});
  EXPECT_THAT(exports(result), ElementsAre("/var/log", "/tmp", "/home/ada/project/file",
                                           "/home/ada/project", "/home/ada/project"));
  EXPECT_THAT(mounts(result), Contains("/home/ada/project/file:/a/c:ro"));
  EXPECT_THAT(mounts(result), Not(Contains("/etc/hosts")));
}

TEST(Volumes, AreCheckedBeforeAnythingStarts) {
  FakeHost host;
  host.file("/tmp/socket", "", S_IFSOCK);
  host.link("/tmp/loop", "loop");
  EXPECT_THAT(error_of(host, {"-v", "/missing:/a"}), HasSubstr("No such file"));
  EXPECT_THAT(error_of(host, {"-v", "/tmp/loop:/a"}), HasSubstr("symbolic links"));
  EXPECT_THAT(error_of(host, {"-v", "/tmp/socket:/a"}), HasSubstr("only directories and regular"));
  EXPECT_THAT(error_of(host, {"-v", "/tmp:/a/.."}), HasSubstr("--rootfs"));
  EXPECT_THAT(error_of(host, {"-v", "/tmp:/a", "-v", "/var:/a/"}), HasSubstr("another volume"));
}

TEST(Options, FollowNoLinkOutOfAProject) {
  FakeHost host("/home/ada/project/sub");
  host.git_directory("/home/ada/project/.git");
  host.file("/home/ada/.ssh/id");
  host.link("/home/ada/project/out", "../.ssh");
  const std::string refusal =
      "../out is a link to /home/ada/.ssh; name /home/ada/.ssh if you mean it";
  EXPECT_THAT(error_of(host, {"-v", "../out:/out"}), EndsWith(refusal));
  EXPECT_THAT(error_of(host, {"--rootfs", "../out"}), EndsWith(refusal));
  EXPECT_THAT(error_of(host, {"--workspace-root", "../out"}), EndsWith(refusal));
  EXPECT_THAT(error_of(host, {"--env-file", "../out/id"}), HasSubstr("link to /home/ada/.ssh/id"));
  for (const char* target : {".git", "."}) {
    host.link("/home/ada/project/out", target);
    EXPECT_THAT(error_of(host, {"-v", "../out:/out"}), HasSubstr("is a link to"));
  }
  host.link("/home/ada/project/out", "sub");
  EXPECT_EQ(error_of(host, {"-v", "../out:/out"}), "no error");
}

TEST(Options, FollowTheUsersOwnLinks) {
  FakeHost host("/home/ada");
  host.git_directory("/home/ada/.git");
  host.link("/home/ada/logs", "/var/log");
  EXPECT_EQ(error_of(host, {"-v", "logs:/logs"}), "no error");
  host.git_directory("/home/ada/clone/.git");
  host.link("/home/ada/clone/logs", "/var/log");
  EXPECT_THAT(error_of(host, {"-v", "clone/logs:/logs"}), HasSubstr("is a link to"));
}

TEST(Rootfs, HasItsOwnUsersAndNothingOfTheHost) {
  FakeHost host;
  host.link("/image/etc", "/../settings");
  host.file("/image/settings/passwd", "root:x:0:0::/top:/bin/sh\r\napp:x:7:8::/app:/bin/sh\r\n");
  const Plan result = plan(host, {"--rootfs", "/image"});
  EXPECT_THAT(exports(result), ElementsAre("/image"));
  EXPECT_EQ(result.command.uid, 0);
  EXPECT_EQ(result.command.capabilities, (uint64_t{1} << 41) - 1);
  EXPECT_EQ(result.command.directory, "/");
  EXPECT_THAT(result.command.environment,
              ElementsAre("HOME=/top", HasSubstr("PATH=/usr/local/sbin")));
  EXPECT_EQ(plan(host, {"--rootfs", "/image", "-u", "app"}).command.gid, 8);
  EXPECT_THAT(error_of(host, {"--rootfs", "/image", "-u", "ada"}), HasSubstr("/image/etc/passwd"));
  EXPECT_THAT(error_of(host, {"--rootfs", "/image", "--workspace", "rw"}),
              HasSubstr("no workspace"));
}

TEST(User, IsReadAsDockerReadsIt) {
  const auto ids = [](const std::string& user) {
    const control::Command command = plan(FakeHost(), {"-u", user}).command;
    std::vector<uint32_t> all{command.uid, command.gid};
    all.insert(all.end(), command.groups.begin(), command.groups.end());
    return all;
  };
  EXPECT_THAT(ids("web"), ElementsAre(33, 33, 4));
  EXPECT_THAT(ids("33"), ElementsAre(33, 33, 4));
  EXPECT_THAT(ids("web:staff"), ElementsAre(33, 50));
  EXPECT_THAT(ids("1234"), ElementsAre(1234, 0));
  EXPECT_THAT(ids("1234:5678"), ElementsAre(1234, 5678));
  for (const char* user : {"nobody", "-1", "4294967295", "1:x", "1:2:3", ":1"}) {
    EXPECT_THAT(error_of(FakeHost(), {"-u", user}), HasSubstr("--user")) << user;
  }
}

TEST(User, NamedCapabilitiesOutweighAll) {
  const auto only = plan(FakeHost(), {"-u0", "--cap-add=kill", "--cap-drop=ALL"}).command;
  EXPECT_EQ(only.capabilities, 1 << 5);
  EXPECT_EQ(only.bounding_capabilities, 1 << 5);
  EXPECT_EQ(plan(FakeHost(), {"--cap-add=ALL", "--cap-drop=chown"}).command.capabilities,
            (uint64_t{1} << 41) - 2);
}

TEST(Environment, IsCleanAndOptionsOutweighFiles) {
  FakeHost host("/tmp/w", {{"TOKEN", "t"}, {"LANG", "C"}, {"TERM", "vt100"}, {"KEPT", "k"}});
  EXPECT_THAT(plan(host).command.environment,
              ElementsAre("HOME=/home/ada", "LANG=C", "PATH=/usr/bin", "TERM=vt100"));
  host.file("/tmp/env", "A=file\nB=file\nKEPT\nUNSET\n");
  EXPECT_THAT(
      plan(host, {"-e", "A=option", "--env-file", "/tmp/env", "-e", "HOME=/"}).command.environment,
      ElementsAre("A=option", "B=file", "HOME=/", "KEPT=k", "LANG=C", "PATH=/usr/bin",
                  "TERM=vt100"));
}

TEST(Environment, WarnsOfValuesThatAShellWouldReadOtherwise) {
  FakeHost host;
  const auto warnings = [&](const std::string& text) {
    host.file("/tmp/env", text);
    return plan(host, {"--env-file", "/tmp/env"}).warnings;
  };
  EXPECT_THAT(warnings("A=#fff\nB='\nC"), IsEmpty());
  EXPECT_THAT(warnings("A=1\nB='x'\nC=\"y\""), ElementsAre(EndsWith("value of B")));
  EXPECT_THAT(warnings("A=1 # note"), ElementsAre(EndsWith("value of A")));
}

TEST(Environment, NamesWhomGitWouldName) {
  FakeHost host("/home/ada/work/r", {{"GIT_COMMITTER_NAME", "Robot"}});
  host.git_directory("/home/ada/work/r/.git");
  host.file("/home/ada/.gitconfig",
            "[User] Name = \"Ada \\\"#1\\\"\" \\\r\nL ; note\r\nemail=home@example.org\r\n"
            "[includeIf \"gitdir:~/work/\"]\npath = ~/work.inc\n"
            "[includeIf \"gitdir:play/\"]\npath = play.inc\n[user \"other\"]\nname = Other\n");
  host.file("/home/ada/work.inc", "[user]\nemail = work@example.org\n[include]\npath = work.inc\n");
  host.file("/home/ada/play.inc", "[user]\nemail = play@example.org\n");
  EXPECT_THAT(plan(host).command.environment,
              IsSupersetOf({"GIT_AUTHOR_NAME=Ada \"#1\" L", "GIT_COMMITTER_NAME=Robot",
                            "GIT_AUTHOR_EMAIL=work@example.org"}));
  host.file("/home/ada/work/r/.git/config", "[user]\nemail = here@example.org");
  EXPECT_THAT(plan(host).command.environment, Contains("GIT_COMMITTER_EMAIL=here@example.org"));
}

TEST(Environment, TakesNoNameFromAFileThatTheRepositoryChooses) {
  FakeHost host;
  host.git_directory("/home/ada/project/.git");
  host.file("/home/ada/private.ini", "[user]\nname = secret\n");
  host.file("/home/ada/project/.git/config", "[include]\npath = ~/private.ini\n");
  EXPECT_THAT(plan(host).command.environment, Not(Contains(HasSubstr("secret"))));
  host.link("/home/ada/project/.git/config", "../../private.ini");
  EXPECT_THAT(plan(host).command.environment, Not(Contains(HasSubstr("secret"))));
}

TEST(Advice, GivesTheVolumesThatBringAProgram) {
  FakeHost host("/tmp/w", {{"PATH", "/usr/bin:/srv/my tools/bin:/home/ada/bin"}});
  host.file("/srv/my tools/bin/tool");
  host.file("/home/ada/bin/script");
  host.file("/srv/python/bin/python3");
  host.link("/tmp/w/.venv/bin/python", "/srv/python/bin/python3");
  const auto message = [&](const std::string& name, const std::string& interpreter = "") {
    const control::Refused refusal{
        .error = ENOENT, .path = interpreter, .is_interpreter = !interpreter.empty()};
    return explain_refusal(refusal, plan(host, {name}), host).message;
  };
  EXPECT_THAT(message("tool"), EndsWith("add -v '/srv/my tools:/srv/my tools:ro'"));
  EXPECT_THAT(message("script"), EndsWith("add -v /home/ada/bin/script:/home/ada/bin/script:ro"));
  EXPECT_THAT(message("pytest", "/tmp/w/.venv/bin/python"),
              EndsWith("add -v /srv/python:/srv/python:ro"));
  EXPECT_EQ(message("nothing"), "nothing: command not found");
  EXPECT_THAT(message("./dos", "/bin/sh\r"), HasSubstr("Windows line endings"));
}

TEST(Advice, GivesAScriptNoMoreThanTheFileThatItNames) {
  FakeHost host;
  const auto message = [&](const std::string& interpreter) {
    const control::Refused refusal{.error = ENOENT, .path = interpreter, .is_interpreter = true};
    return explain_refusal(refusal, plan(host), host).message;
  };
  const auto volume = [](const std::string& source, const std::string& target) {
    return " -v " + source + ":" + target + ":ro";
  };
  for (const char* name : {".ssh/rc", ".aws/bin/x", ".config/bin/x", "papers/run", "bin/x"}) {
    const std::string file = join_path("/home/ada", name);
    host.file(file);
    EXPECT_THAT(message(file), EndsWith("add" + volume(file, file)));
  }
  host.link("/home/ada/keys", ".ssh");
  const std::string file = "/home/ada/.ssh/rc";
  EXPECT_THAT(message("/home/ada/keys/rc"),
              EndsWith("add" + volume(file, file) + volume(file, "/home/ada/keys/rc")));
}

TEST(Advice, NoticesWhenThePathWouldLeadToAnotherProgram) {
  FakeHost host("/tmp/w", {{"PATH", "/first:/srv/py/bin:/usr/bin"}});
  const auto advice = [&](const Words& words) {
    return explain_substitution(plan(host, words), host).value_or("");
  };
  host.file("/usr/bin/python3");
  host.file("/srv/py/bin/python3");
  EXPECT_THAT(advice({"python3"}),
              EndsWith("add -v /srv/py:/srv/py:ro, or name /usr/bin/python3 to run that one"));
  EXPECT_EQ(advice({"/usr/bin/python3"}), "");
  EXPECT_EQ(advice({"-v", "/srv/py:/srv/py:ro", "python3"}), "");
  EXPECT_EQ(advice({"-v", "/usr/bin:/first", "python3"}), "");

  host.link("/srv/py/bin/python3", "/usr/bin/python3");
  EXPECT_EQ(advice({"python3"}), "");
  host.file("/srv/py/pyvenv.cfg");
  EXPECT_THAT(advice({"python3"}), HasSubstr("add -v /srv/py:/srv/py:ro"));
}

TEST(Advice, SaysHowToKeepWhatWasDiscarded) {
  const Plan result = plan(FakeHost(), {"-v", "/var/log:/logs:cow", "-v", "/tmp:/kept"});
  ASSERT_THAT(watched_trees(result), ElementsAre("/logs", "/home/ada/project"));
  EXPECT_EQ(describe_discarded(result, {.trees = {{0}, {0}}}, 10), std::nullopt);
  EXPECT_EQ(describe_discarded(result, {.trees = {{0}, {1}}}, 10),
            "discarded 1 change in /home/ada/project; to keep changes, use --workspace rw");
  EXPECT_EQ(describe_discarded(result, {.trees = {{10}, {0}}}, 10),
            "discarded at least 10 changes in /logs; to keep changes, use -v /var/log:/logs:rw");
}

}  // namespace
}  // namespace cordon::cli
