// growth NAME MILLISECONDS SCALE: makes many of something, in proportion to SCALE, and then prints
// the microseconds that it takes to deal with one more. It runs inside the sandbox.
#include <fcntl.h>
#include <pthread.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "platform/base/arithmetic.h"
#include "tools/bench/timing.h"

namespace cordon::bench {
namespace {

double among_files(double duration, int scale) {
  const auto make = [](const std::string& path) { CHECK(close(creat(path.c_str(), 0600)) == 0); };
  for (int index = 0; index < 200 * scale; ++index) make("/tmp/" + std::to_string(index));
  return time_each(duration, [&] {
    make("/tmp/one-more");
    CHECK(unlink("/tmp/one-more") == 0);
  });
}

double among_descriptors(double duration, int scale) {
  rlimit limit{};
  CHECK(getrlimit(RLIMIT_NOFILE, &limit) == 0);
  limit.rlim_cur = limit.rlim_max;
  CHECK(setrlimit(RLIMIT_NOFILE, &limit) == 0);
  const int set = epoll_create1(0);
  std::vector<int> counters(static_cast<size_t>(40 * scale));
  for (int& counter : counters) {
    counter = eventfd(0, 0);
    epoll_event interest{EPOLLIN, {.fd = counter}};
    CHECK(epoll_ctl(set, EPOLL_CTL_ADD, counter, &interest) == 0);
  }
  size_t turn = 0;
  return time_each(duration, [&] {
    const int counter = counters[turn++ % counters.size()];
    epoll_event event{};
    eventfd_t value = 0;
    CHECK(eventfd_write(counter, 1) == 0 && epoll_wait(set, &event, 1, -1) == 1);
    CHECK(event.data.fd == counter && eventfd_read(counter, &value) == 0);
  });
}

double among_mappings(double duration, int scale) {
  const auto map = [](size_t size) {
    void* start = mmap(nullptr, size, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(start != MAP_FAILED);
    return start;
  };
  // The holes between them are too small for the next.
  const auto size = static_cast<size_t>(200 * scale) * kPageSize;
  const std::span all(static_cast<char*>(map(size)), size);
  for (size_t at = 0; at < size; at += 2 * kPageSize) CHECK(munmap(&all[at], kPageSize) == 0);
  return time_each(duration, [&] { CHECK(munmap(map(4 * kPageSize), 4 * kPageSize) == 0); });
}

double among_threads(double duration, int scale) {
  pthread_t thread{};
  const auto rest = [](void*) -> void* { _exit(pause()); };
  for (int index = 0; index < 10 * scale; ++index) {
    CHECK(pthread_create(&thread, nullptr, rest, nullptr) == 0);
  }
  const auto body = [](void* argument) { return argument; };
  return time_each(duration, [&] {
    CHECK(pthread_create(&thread, nullptr, body, nullptr) == 0);
    CHECK(pthread_join(thread, nullptr) == 0);
  });
}

double among_processes(double duration, int scale) {
  std::vector<pid_t> children(static_cast<size_t>(5 * scale));
  for (pid_t& child : children) {
    child = fork();
    if (child == 0) _exit(pause());
    CHECK(child > 0);
  }
  const double each = time_each(duration, [] {
    const pid_t child = fork();
    if (child == 0) _exit(0);
    reap(child);
  });
  for (const pid_t child : children) CHECK(kill(child, SIGKILL) == 0 && wait(nullptr) > 0);
  return each;
}

}  // namespace
}  // namespace cordon::bench

int main(int count, char** values) {
  using namespace cordon::bench;
  const std::span arguments(values, static_cast<size_t>(count));
  const std::map<std::string, double (*)(double, int)> kinds{{"files", among_files},
                                                             {"epoll", among_descriptors},
                                                             {"mappings", among_mappings},
                                                             {"threads", among_threads},
                                                             {"processes", among_processes}};
  const auto kind = kinds.find(arguments.size() == 4 ? arguments[1] : "");
  if (kind == kinds.end()) {
    std::fputs("usage: growth NAME MILLISECONDS SCALE\n", stderr);
    return 2;
  }
  std::printf("%f\n",
              kind->second(std::strtod(arguments[2], nullptr) * 1e3, std::stoi(arguments[3])));
  return 0;
}
