// The machine that /sys describes has one memory node and one package, and each of its CPUs is a
// core of its own.
#include "sentry/fs/sys/sys.h"

#include <linux/magic.h>

#include <numeric>

#include "sentry/fs/sys/files.h"
#include "sentry/kernel/task.h"

namespace cordon::sentry {
namespace {

using namespace synthetic;
using sys::folder;

struct Cpu final : Subject {
  explicit Cpu(size_t index) : number(index) {}
  size_t number;
};

size_t cpu_count(const Query& query) { return query.task.kernel().options().cpu_count; }

std::vector<int32_t> cpu_numbers(const Query& query) {
  std::vector<int32_t> numbers(cpu_count(query));
  std::iota(numbers.begin(), numbers.end(), 0);
  return numbers;
}

SubjectRef find_cpu(const Query& query, int32_t number) {
  const auto index = static_cast<size_t>(number);
  return index < cpu_count(query) ? std::make_shared<Cpu>(index) : nullptr;
}

template <auto Format>
Result<void> show_all_cpus(const Query& query, Text& out) {
  out.print("{}\n", Format(std::vector<bool>(cpu_count(query), true)));
  return {};
}

template <auto Format>
Result<void> show_this_cpu(const Query& query, Text& out) {
  std::vector<bool> cpus(cpu_count(query));
  cpus[query.about<Cpu>().number] = true;
  out.print("{}\n", Format(cpus));
  return {};
}

Result<void> show_no_cpus(const Query& /*query*/, Text& out) {
  out.append("\n");
  return {};
}

Result<void> show_last_cpu(const Query& query, Text& out) {
  out.print("{}\n", cpu_count(query) - 1);
  return {};
}

constexpr Directory kEmpty;

constexpr std::array kTopologyEntries{
    file("core_cpus", show_this_cpu<cpu_mask>),
    file("core_cpus_list", show_this_cpu<cpu_list>),
    file("core_id", show_this_cpu<cpu_list>),
    file("core_siblings", show_all_cpus<cpu_mask>),
    file("core_siblings_list", show_all_cpus<cpu_list>),
    file("package_cpus", show_all_cpus<cpu_mask>),
    file("package_cpus_list", show_all_cpus<cpu_list>),
    constant<0>("physical_package_id"),
    file("thread_siblings", show_this_cpu<cpu_mask>),
    file("thread_siblings_list", show_this_cpu<cpu_list>),
};
constexpr Directory kTopology{kTopologyEntries};

constexpr std::array kOneCpuEntries{constant<1>("online"), folder("topology", kTopology)};
constexpr Directory kOneCpu{kOneCpuEntries};
constexpr Series kEachCpu{folder("cpu", kOneCpu), cpu_numbers, find_cpu};

constexpr std::array kCpuEntries{
    file("isolated", show_no_cpus),
    file("kernel_max", show_last_cpu),
    file("offline", show_no_cpus),
    file("online", show_all_cpus<cpu_list>),
    file("possible", show_all_cpus<cpu_list>),
    file("present", show_all_cpus<cpu_list>),
};
constexpr Directory kCpus{kCpuEntries, &kEachCpu};

constexpr std::array kOneNodeEntries{file("cpulist", show_all_cpus<cpu_list>),
                                     file("cpumap", show_all_cpus<cpu_mask>)};
constexpr Directory kOneNode{kOneNodeEntries};
constexpr std::array kNodeEntries{folder("node0", kOneNode), constant<0>("online"),
                                  constant<0>("possible")};
constexpr Directory kNodes{kNodeEntries};

constexpr std::array kSystemEntries{folder("cpu", kCpus), folder("node", kNodes)};
constexpr Directory kSystem{kSystemEntries};
constexpr std::array kVirtualEntries{folder("net", sys::kNetDevices)};
constexpr Directory kVirtual{kVirtualEntries};
constexpr std::array kDevicesEntries{folder("system", kSystem), folder("virtual", kVirtual)};
constexpr Directory kDevices{kDevicesEntries};
constexpr std::array kClassEntries{folder("net", sys::kNetClass)};
constexpr Directory kClasses{kClassEntries};

constexpr std::array kDevEntries{folder("block", kEmpty), folder("char", kEmpty)};
constexpr Directory kDev{kDevEntries};
constexpr std::array kFsEntries{folder("cgroup", kEmpty)};
constexpr Directory kFs{kFsEntries};

constexpr std::array kRootEntries{
    folder("block", kEmpty),  folder("bus", kEmpty),       folder("class", kClasses),
    folder("dev", kDev),      folder("devices", kDevices), folder("fs", kFs),
    folder("kernel", kEmpty),
};
constexpr Directory kContents{kRootEntries};
constexpr Entry kRoot = directory("", kContents);

}  // namespace

InodeRef create_sys(Kernel& kernel) {
  return create_tree(std::make_shared<FileSystem>(kernel, "sysfs", SYSFS_MAGIC), kRoot,
                     std::make_shared<Subject>());
}

}  // namespace cordon::sentry
