#include "tools/cordon/layer/git_index.h"

#include <string>
#include <vector>

#include <gtest/gtest.h>

namespace cordon::layer {
namespace {

using namespace std::string_literals;
using Paths = std::vector<std::string>;

// With "a/one" and "a/two".
std::string sample(char version, size_t id_size) {
  const std::string start = std::string(40, 1) + std::string(id_size, 'x') + "\0\5"s;
  std::string bytes = "DIRC\0\0\0"s + version + "\0\0\0\2"s;
  if (version == 4) return bytes + start + "\0a/one\0"s + start + "\3two\0"s;
  for (const char* path : {"a/one", "a/two"}) {
    bytes += start + path + std::string(8 - (start.size() + 5) % 8, 0);
  }
  return bytes;
}

Paths paths_in(const std::string& bytes) {
  Paths paths;
  read_index(bytes, [&](const IndexEntry& entry) { paths.emplace_back(entry.path); });
  return paths;
}

TEST(GitIndex, IsReadInEachVersionAndWithEitherHash) {
  for (const char version : {'\2', '\3', '\4'}) {
    for (const size_t id_size : {20, 32}) {
      EXPECT_EQ(paths_in(sample(version, id_size)), (Paths{"a/one", "a/two"}));
    }
  }
  EXPECT_EQ(paths_in(sample(5, 20)), Paths{});
}

TEST(GitIndex, OneThatIsCutOrSpoiledGivesAllOrNothing) {
  const std::string whole = sample(4, 20);
  for (size_t at = 0; at < whole.size(); ++at) {
    EXPECT_EQ(paths_in(whole.substr(0, at)), Paths{});
    std::string spoiled = whole;
    spoiled[at] = '\xff';
    EXPECT_NE(paths_in(spoiled).size(), 1) << at;
  }
}

}  // namespace
}  // namespace cordon::layer
