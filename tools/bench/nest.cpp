#include "tools/bench/nest.h"

#include <sys/stat.h>
#include <unistd.h>

#include <fmt/core.h>

#include "platform/base/kernel_text.h"
#include "platform/jail/hierarchies.h"

namespace cordon::bench {
namespace {

// Who may not move may not move a container either.
void move_to(const std::string& cgroup) {
  ignore(host::write_text((cgroup + "/cgroup.procs").c_str(), "0"));
}

}  // namespace

Nest::Nest() {
  for (const jail::Hierarchy& hierarchy : jail::find_hierarchies()) {
    if (hierarchy.version() != 2 || !hierarchy.own) continue;
    home_ = *hierarchy.own;
    const std::string top = fmt::format("{}/cordon-bench-{}", home_, getpid());
    if (mkdir(top.c_str(), 0755) != 0) return;
    top_ = top;
    if (mkdir((top_ + "/driver").c_str(), 0755) == 0) move_to(top_ + "/driver");
  }
}

Nest::~Nest() {
  if (top_.empty()) return;
  move_to(home_);
  rmdir((top_ + "/driver").c_str());
  rmdir(top_.c_str());
}

}  // namespace cordon::bench
