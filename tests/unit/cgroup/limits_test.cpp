// Limits and statistics, with plain files in place of a cgroup's.
#include <filesystem>
#include <fstream>
#include <map>

#include <fmt/format.h>
#include <gmock/gmock.h>

#include "tools/cordon/oci/cgroup/cgroup.h"
#include "tools/cordon/oci/cgroup/settings.h"
#include "tools/cordon/oci/cgroup/unit_properties.h"

namespace cordon::oci {
namespace {

using testing::ElementsAre;
using testing::ElementsAreArray;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::StartsWith;
using Files = std::map<std::string, std::string>;
using Lines = std::vector<std::string>;

CgroupView view(int version, const Files& files) {
  return {[version](std::string_view) { return version == 1; },
          [&files](std::string_view file) {
            const auto found = files.find(std::string(file));
            return found == files.end() ? "" : found->second;
          }};
}

// Each write, or else the failure.
Lines writes(int version, const Resources& resources, const Files& files = {}) {
  const auto settings = settings_for(resources, view(version, files));
  if (!settings.ok()) return {settings.error().message};
  Lines lines;
  for (const Setting& setting : *settings) {
    for (const auto& [file, text] : setting.choices)
      lines.push_back(fmt::format("{}={}", file, text));
  }
  return lines;
}

Lines properties(int version, const Files& files) {
  Lines names;
  for (const auto& [file, text] : files) names.push_back(file);
  Lines lines;
  for (const UnitProperty& property : unit_properties(names, view(version, files))) {
    lines.push_back(fmt::format("{}", fmt::join(property, " ")));
  }
  return lines;
}

Resources usual() {
  return {.memory = {.limit = 1000, .reservation = 500, .swap = 3000},
          .cpu = {.shares = 1024, .quota = 5000, .period = 20000, .burst = 7, .cpus = "0-1"},
          .block_io = {.weight = 1000, .read_bytes = {{8, 0, 99}}, .writes = {{8, 16, 0}}},
          .pids = 50};
}

TEST(CgroupSettings, Version1TakesTheNumbersAsTheyAre) {
  EXPECT_THAT(writes(1, usual()),
              ElementsAreArray({"memory.limit_in_bytes=1000", "memory.memsw.limit_in_bytes=3000",
                                "memory.soft_limit_in_bytes=500", "cpu.shares=1024",
                                "cpu.cfs_period_us=20000", "cpu.cfs_quota_us=5000",
                                "cpu.cfs_burst_us=7", "cpuset.cpus=0-1", "blkio.weight=1000",
                                "blkio.bfq.weight=1000", "blkio.throttle.read_bps_device=8:0 99",
                                "blkio.throttle.write_iops_device=8:16 0", "pids.max=50"}));
}

TEST(CgroupSettings, Version2HasOtherScales) {
  EXPECT_THAT(writes(2, usual()),
              ElementsAreArray({"memory.max=1000", "memory.low=500", "memory.swap.max=2000",
                                "cpu.weight=100", "cpu.max=5000 20000", "cpu.max.burst=7",
                                "cpuset.cpus=0-1", "io.bfq.weight=1000", "io.weight=10000",
                                "io.max=8:0 rbps=99", "io.max=8:16 wiops=max", "pids.max=50"}));
  for (const auto& [shares, weight] :
       Files{{"0", "1"}, {"2", "1"}, {"512", "59"}, {"262144", "10000"}, {"999999", "10000"}}) {
    EXPECT_EQ(std::to_string(cpu_weight_of(std::stoul(shares))), weight);
  }
  EXPECT_EQ(io_weight_of(1), 1);
  EXPECT_EQ(io_weight_of(500), 4950);
}

TEST(CgroupSettings, MinusOneLiftsALimit) {
  const Resources none{.memory = {.limit = -1}, .cpu = {.quota = -1}, .pids = -1};
  EXPECT_THAT(writes(1, none),
              ElementsAre("memory.limit_in_bytes=-1", "memory.memsw.limit_in_bytes=-1",
                          "cpu.cfs_quota_us=-1", "pids.max=max"));
  EXPECT_THAT(writes(2, none),
              ElementsAre("memory.max=max", "memory.swap.max=max", "cpu.max=max", "pids.max=max"));
  EXPECT_THAT(writes(2, {.pids = INT64_MAX}), ElementsAre("pids.max=max"));
}

TEST(CgroupSettings, AnUpdateOfOneOfAPairKeepsTheOther) {
  const Files now{{"memory.max", "4096"}, {"cpu.max", "3000 100000"}};
  EXPECT_THAT(writes(2, {.memory = {.swap = 5000}}, now), ElementsAre("memory.swap.max=904"));
  EXPECT_THAT(writes(2, {.cpu = {.period = 9000}}, now), ElementsAre("cpu.max=3000 9000"));
  EXPECT_THAT(writes(2, {.cpu = {.quota = 9000}}, now), ElementsAre("cpu.max=9000"));
}

TEST(CgroupSettings, WhatCannotBeHonouredIsRefusedByName) {
  const auto refuses = [](int version, const Resources& resources, const std::string& field) {
    EXPECT_THAT(writes(version, resources, {{"memory.max", "max"}}),
                ElementsAre(StartsWith("linux.resources." + field)));
  };
  refuses(1, {.memory = {.limit = -2}}, "memory.limit: ");
  refuses(1, {.memory = {.limit = 9, .swap = 8}}, "memory.swap: ");
  refuses(2, {.memory = {.limit = -1, .swap = 8}}, "memory.swap: ");
  refuses(2, {.memory = {.swap = 8}}, "memory.swap: ");
  refuses(2, {.memory = {.swappiness = 0}}, "memory.swappiness: ");
  refuses(2, {.memory = {.disables_oom_killer = true}}, "memory.disableOOMKiller: ");
  refuses(1, {.unified = {{"memory.high", "1"}}}, "unified[\"memory.high\"]: ");
  for (const char* file : {"cgroup.procs", "cgroup.threads", "cgroup.freeze", "..", "a.b/c", ""}) {
    refuses(2, {.unified = {{file, "1"}}}, fmt::format("unified[\"{}\"]: ", file));
  }
}

TEST(CgroupSettings, UnifiedGoesLastAndALineAtATime) {
  EXPECT_THAT(writes(2, {.pids = 5, .unified = {{"io.max", "8:0 rbps=2\n8:1 wbps=3\n"}}}),
              ElementsAre("pids.max=5", "io.max=8:0 rbps=2", "io.max=8:1 wbps=3"));
}

TEST(CgroupProperties, SayWhatTheFilesDo) {
  EXPECT_THAT(properties(2, {{"cpu.max", "1500 100000"},
                             {"cpu.weight", "59"},
                             {"cpuset.cpus", "0-2,9"},
                             {"io.weight", "default 300"},
                             {"memory.max", "4096"},
                             {"memory.oom.group", "1"},
                             {"pids.max", "max"}}),
              ElementsAreArray({"CPUQuotaPerSecUSec t 20000", "CPUQuotaPeriodUSec t 100000",
                                "CPUWeight t 59", "AllowedCPUs ay 2 7 2", "IOWeight t 300",
                                "MemoryMax t 4096", "TasksMax t 18446744073709551615"}));
  EXPECT_THAT(properties(2, {{"io.max", "8:0 rbps=max wbps=7 riops=max wiops=max"}}),
              ElementsAreArray({"IOReadBandwidthMax a(st) 0", "IOWriteBandwidthMax a(st) 0",
                                "IOWriteBandwidthMax a(st) 1 /dev/block/8:0 7",
                                "IOReadIOPSMax a(st) 0", "IOWriteIOPSMax a(st) 0"}));
  EXPECT_THAT(properties(1, {{"cpuset.cpus", "0"}, {"memory.limit_in_bytes", "4096"}}),
              ElementsAre("MemoryLimit t 4096"));
}

TEST(NoCgroup, IsAnErrorOnlyIfALimitIsAskedFor) {
  const Cgroup none;
  EXPECT_TRUE(enter_cgroup(none, {.memory = {.limit = -1}, .cpu = {.quota = -1}, .pids = -1}).ok());
  EXPECT_EQ(enter_cgroup(none, {.memory = {.limit = 4096}}).error().message,
            "linux.resources.memory.limit: no memory cgroup is mounted that this user may use");
  EXPECT_THAT(cgroup_statistics(none), IsEmpty());
  EXPECT_EQ(count_memory_kills(none), 0);
  EXPECT_TRUE(remove_cgroup(none).ok());
}

class CgroupFiles : public testing::Test {
 protected:
  void SetUp() override { ASSERT_NE(mkdtemp(path_.data()), nullptr); }
  void TearDown() override { std::filesystem::remove_all(path_); }

  Cgroup make(const std::string& controllers, const Files& files) {
    for (const auto& [file, text] : files) std::ofstream(path_ + "/" + file) << text << "\n";
    return {.directories = {{controllers, path_}}};
  }

  static Lines statistics(const Cgroup& cgroup) {
    Lines lines;
    for (const auto& [keys, value] : cgroup_statistics(cgroup)) {
      lines.push_back(fmt::format("{}={}", fmt::join(keys, "."), value));
    }
    return lines;
  }

 private:
  std::string path_ = testing::TempDir() + "cordon-cgroup-XXXXXX";
};

TEST_F(CgroupFiles, AMissingControllerIsNamed) {
  const Cgroup cgroup = make("", {{"cgroup.type", "domain"}, {"cgroup.controllers", "cpu pids"}});
  EXPECT_THAT(update_cgroup(cgroup, {.cpu = {.cpus = "0"}}).error().message,
              StartsWith("linux.resources.cpu.cpus: the cpuset controller is not delegated"));
  EXPECT_THAT(update_cgroup(cgroup, {.cpu = {.idle = 1}}).error().message,
              HasSubstr("linux.resources.cpu.idle: the host has no "));
}

TEST_F(CgroupFiles, Version1IsReportedInRuncsUnits) {
  const Cgroup cgroup = make("cpu,cpuacct,memory,pids",
                             {{"cpuacct.usage", "5"},
                              {"cpuacct.stat", "user 2\nsystem 3"},
                              {"cpu.stat", "nr_periods 9\nnr_throttled 4\nthrottled_time 6"},
                              {"memory.stat", "cache 7"},
                              {"memory.usage_in_bytes", "8"},
                              {"memory.memsw.limit_in_bytes", "10"},
                              {"memory.oom_control", "oom_kill_disable 0\nunder_oom 0\noom_kill 2"},
                              {"pids.current", "1"},
                              {"pids.max", "max"}});
  EXPECT_THAT(
      statistics(cgroup),
      ElementsAreArray({"cpu.usage.total=5", "cpu.usage.kernel=30000000", "cpu.usage.user=20000000",
                        "cpu.throttling.periods=9", "cpu.throttling.throttledPeriods=4",
                        "cpu.throttling.throttledTime=6", "memory.cache=7", "memory.usage.usage=8",
                        "memory.swap.limit=10", "memory.raw.cache=7", "pids.current=1"}));
  EXPECT_EQ(count_memory_kills(cgroup), 2);
}

TEST_F(CgroupFiles, Version2IsReportedInRuncsUnits) {
  const Cgroup cgroup = make("", {{"cpu.stat", "usage_usec 5\nthrottled_usec 6"},
                                  {"memory.stat", "file_mapped 1\nfile 7"},
                                  {"memory.current", "8"},
                                  {"memory.max", "100"},
                                  {"memory.swap.current", "1"},
                                  {"memory.swap.max", "50"},
                                  {"memory.events", "max 4\noom 5\noom_kill 3"},
                                  {"pids.max", "20"}});
  EXPECT_THAT(
      statistics(cgroup),
      ElementsAreArray({"cpu.usage.total=5000", "cpu.throttling.throttledTime=6000",
                        "memory.cache=7", "memory.usage.limit=100", "memory.usage.usage=8",
                        "memory.usage.failcnt=4", "memory.swap.limit=150", "memory.swap.usage=9",
                        "memory.raw.file_mapped=1", "memory.raw.file=7", "pids.limit=20"}));
  EXPECT_EQ(count_memory_kills(cgroup), 3);
}

}  // namespace
}  // namespace cordon::oci
