#include "tools/cordon/oci/cgroup/paths.h"

#include <gmock/gmock.h>

namespace cordon::oci {
namespace {

using jail::Hierarchy;
using testing::HasSubstr;

constexpr const char* kMounts =
    "24 1 8:1 / / rw - ext4 /dev/sda1 rw\n"
    "30 24 0:26 / /hidden rw - cgroup cgroup rw,memory\n"
    "31 24 0:26 /other /cg/other rw - cgroup cgroup rw,memory\n"
    "32 24 0:26 /job /cg/memory rw shared:9 - cgroup cgroup rw,memory\n"
    "33 24 0:27 / /cg/cpu\\040time rw - cgroup cgroup rw,cpu,cpuacct\n"
    "34 24 0:28 /job /cg/cpuset rw - cgroup cgroup rw,cpuset\n"
    "35 24 0:29 / /cg/systemd rw - cgroup cgroup rw,xattr,name=systemd\n"
    "36 24 0:30 / /cg/unified rw - cgroup2 cgroup2 rw,nsdelegate\n";

std::vector<Hierarchy> hierarchies() {
  return jail::parse_hierarchies(
      "5:pids:/\n4:memory:/job/a:b\n3:cpuset:/jobs\n2:cpu,cpuacct:/\n1:name=systemd:/s\n0::/u/v\n",
      kMounts, [](const Hierarchy& hierarchy) { return hierarchy.top != "/hidden"; });
}

TEST(CgroupHierarchies, EachIsFoundWhereItShowsTheCallersCgroup) {
  std::vector<std::string> found;
  for (const auto& [controllers, top, own] : hierarchies()) {
    found.insert(found.end(), {controllers, top, own.value_or("none")});
  }
  EXPECT_THAT(found, testing::ElementsAreArray({"memory", "/cg/memory", "/cg/memory/a:b",       //
                                                "cpuset", "/cg/cpuset", "none",                 //
                                                "cpu,cpuacct", "/cg/cpu time", "/cg/cpu time",  //
                                                "name=systemd", "/cg/systemd", "/cg/systemd/s", "",
                                                "/cg/unified", "/cg/unified/u/v"}));
}

TEST(CgroupHierarchies, Version2ServesWhatVersion1DoesNot) {
  std::vector<Hierarchy> all = hierarchies();
  EXPECT_EQ(jail::place_of(all, "cpu")->top, "/cg/cpu time");
  EXPECT_EQ(jail::place_of(all, "pids")->top, "/cg/unified");
  all.pop_back();
  EXPECT_EQ(jail::place_of(all, "pids"), nullptr);
}

TEST(CgroupPath, IsCleaned) {
  EXPECT_EQ(*clean_cgroup_path("//docker/./abc/", "id"), "/docker/abc");
  EXPECT_EQ(*clean_cgroup_path("./a//..b", "id"), "a/..b");
  EXPECT_EQ(*clean_cgroup_path("", "id"), "id");
}

TEST(CgroupPath, NamesSomethingBeneathWhereItStarts) {
  using std::string_view_literals::operator""sv;
  for (const auto path :
       {"/"sv, "."sv, "//./"sv, ".."sv, "/../a"sv, "a/../../b"sv, "a/.."sv, "a\nb"sv, "/\0a"sv}) {
    const auto clean = clean_cgroup_path(path, "id");
    ASSERT_FALSE(clean.ok()) << path;
    EXPECT_THAT(clean.error().message, HasSubstr("linux.cgroupsPath"));
  }
  EXPECT_FALSE(clean_cgroup_path("", "..").ok());
}

TEST(CgroupPath, StartsWhereItDoesForRunc) {
  const Hierarchy inner{"", "/cg", "/cg/a/b"};
  EXPECT_EQ(locate_cgroup(inner, "/x/y", true), "/cg/x/y");
  EXPECT_EQ(locate_cgroup(inner, "x", true), "/cg/a/x");
  EXPECT_EQ(locate_cgroup(inner, "x", false), "/cg/a/b/x");
  EXPECT_EQ(locate_cgroup({"", "/cg", "/cg"}, "x", true), "/cg/x");
  EXPECT_EQ(locate_cgroup({"cpu", "/cg", std::nullopt}, "/x", false), "/cg/x");
  EXPECT_EQ(locate_cgroup({"cpu", "/cg", std::nullopt}, "x", false), std::nullopt);
}

TEST(CgroupScope, IsBeneathEachLevelOfItsSlice) {
  const Scope scope = parse_scope("kubepods-burstable-pod1_2.slice:cri:abc", "id", false).take();
  EXPECT_EQ(scope.unit, "cri-abc.scope");
  EXPECT_EQ(
      scope.path,
      "/kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod1_2.slice/cri-abc.scope");
  EXPECT_EQ(slice_of("/cg" + scope.path), "kubepods-burstable-pod1_2.slice");
  EXPECT_EQ(parse_scope("-.slice:a:b", "id", false)->path, "/a-b.scope");
  EXPECT_EQ(slice_of("/cg/user@1000.service/a-b.scope"), "-.slice");
  EXPECT_EQ(parse_scope("cpu.slice:a:b", "id", false)->path, "/_cpu.slice/a-b.scope");
  EXPECT_EQ(slice_of("/cg/_cpu.slice/a-b.scope"), "cpu.slice");
}

TEST(CgroupScope, HasDefaults) {
  EXPECT_EQ(parse_scope("", "id", false)->path, "/system.slice/cordon-id.scope");
  EXPECT_EQ(parse_scope(":libpod:a", "id", true)->path, "/user.slice/libpod-a.scope");
}

TEST(CgroupScope, MustBeWellFormed) {
  for (const char* path : {"/docker/abc", "a.slice:b", "a.slice:b:c:d", "a.slice:b:", "a:b:c",
                           ".slice:b:c", "a--b.slice:b:c", "a-.slice:b:c", "../a.slice:b:c",
                           "a.slice:b:../../c", "a.slice:b:c d", "a.slice:b:c.slice"}) {
    const auto scope = parse_scope(path, "id", false);
    ASSERT_FALSE(scope.ok()) << path;
    EXPECT_THAT(scope.error().message, HasSubstr("linux.cgroupsPath"));
  }
  EXPECT_FALSE(parse_scope("", std::string(250, 'a'), false).ok());
}

}  // namespace
}  // namespace cordon::oci
