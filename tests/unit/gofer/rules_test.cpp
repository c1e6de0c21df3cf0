#include "gofer/server/rules.h"

#include <gtest/gtest.h>

#include "gofer/server/git_files.h"
#include "platform/base/ascii.h"

namespace cordon::gofer {
namespace {

using enum Rule::Effect;
using Rules = std::vector<Rule>;

std::vector<std::string> names(std::string_view path) {
  const auto parts = split(path, '/');
  return {parts.begin(), parts.end()};
}

bool hides(const Rules& rules, std::string_view path, uint32_t type = S_IFREG) {
  return Spot(rules).descendant(names(path)).is_hidden(type);
}

TEST(Rules, CoverWhatIsBelowAMatchInAnyCase) {
  const Rules rules{{kHide, names("a/**/*.key")}};
  for (const char* path : {"a/x.key", "a/b/c/.key", "A/X.KEY", "a/x.key/below"}) {
    EXPECT_TRUE(hides(rules, path)) << path;
  }
  for (const char* path : {"a", "x.key", "b/a/x.key", "a/x.keys"}) {
    EXPECT_FALSE(hides(rules, path)) << path;
  }
}

TEST(Rules, MayBeForRegularFilesAlone) {
  const Rules rules{{kHide, names("**/.env"), Rule::Scope::kRegularFiles}};
  EXPECT_TRUE(hides(rules, "app/.env"));
  EXPECT_FALSE(hides(rules, "app/.env", S_IFDIR));
  EXPECT_FALSE(hides(rules, "app/.env/python"));
}

TEST(Rules, ShowingOpensTheWayAndNoMore) {
  Rules rules{{kHide, names("**/.ssh")}, {kShow, names(".ssh/config")}};
  EXPECT_FALSE(hides(rules, ".ssh", S_IFDIR));
  EXPECT_FALSE(hides(rules, ".ssh/config"));
  EXPECT_TRUE(hides(rules, ".ssh/id"));
  rules.push_back({kConceal, names(".ssh/config")});
  EXPECT_TRUE(hides(rules, ".ssh/config"));
}

TEST(Rules, MeanTheSameFromALowerRoot) {
  const Rules rules{{kHide, names("**/a/b")}, {kHide, names("a/*/**")}, {kShow, names("a/b/a")}};
  const auto paths = {"a", "b", "a/a", "a/b", "b/a", "b/b", "a/b/a", "b/a/b"};
  for (const std::string root : paths) {
    const Rules rebased = Spot(rules).descendant(names(root)).rebased();
    for (const char* path : paths) {
      EXPECT_EQ(hides(rebased, path), hides(rules, root + "/" + path)) << root << " " << path;
    }
  }
}

TEST(Rules, ALiteralMatchesOnlyItself) {
  const Rules rules{{kHide, {literal_pattern("[a]*\\")}}};
  EXPECT_TRUE(hides(rules, "[a]*\\"));
  EXPECT_FALSE(hides(rules, "ab\\"));
}

TEST(GitFiles, AreKnownInAnyGitDirectory) {
  const auto controls = [](std::string_view path, uint32_t type = S_IFREG) {
    return controls_git(names(path), type, [](Names directory) {
      return !directory.empty() && (directory.back() == ".git" || directory.back() == "bare" ||
                                    directory.back() == "sub");
    });
  };
  for (const char* path :
       {".git/config", ".GIT/Hooks/pre-commit", "a/.git", "bare/config", ".git/modules/sub/hooks/x",
        ".git/objects/info/alternates", "new/HEAD"}) {
    EXPECT_TRUE(controls(path)) << path;
  }
  for (const char* path : {"config", "src/hooks/x", ".git/index", ".git/HEAD", ".git/logs/HEAD",
                           ".git/refs/heads/config", ".git/refs/remotes/origin/HEAD"}) {
    EXPECT_FALSE(controls(path)) << path;
  }
  EXPECT_TRUE(controls(".git/objects", S_IFLNK));
}

}  // namespace
}  // namespace cordon::gofer
