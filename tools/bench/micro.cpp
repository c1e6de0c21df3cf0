// micro NAME MILLISECONDS: repeats one operation for that long, and prints the microseconds that
// each took. It runs inside the sandbox, and stops at the first call that misbehaves.
#include <fcntl.h>
#include <pthread.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <span>
#include <string_view>

#include "platform/base/arithmetic.h"
#include "platform/base/check.h"
#include "tools/bench/timing.h"

namespace cordon::bench {
namespace {

// A file of the host's that every runtime shows.
constexpr const char* kHostFile = "/usr/bin/env";

double time_syscall(double duration) {
  umask(022);
  return time_each(duration, [] { CHECK(umask(022) == 022); });
}

double time_stat(double duration) {
  struct stat status {};
  return time_each(duration, [&] { CHECK(stat(kHostFile, &status) == 0); });
}

double time_open(double duration) {
  return time_each(duration, [] { CHECK(close(open(kHostFile, O_RDONLY)) == 0); });
}

double time_read(double duration) {
  const int file = open(kHostFile, O_RDONLY);
  std::array<char, kPageSize> page{};
  return time_each(duration, [&] { CHECK(pread(file, page.data(), kPageSize, 0) == kPageSize); });
}

double time_create(double duration) {
  constexpr const char* kPath = "/tmp/cordon-bench-file";
  const std::array<char, kPageSize> page{};
  return time_each(duration, [&] {
    const int file = open(kPath, O_WRONLY | O_CREAT | O_EXCL, 0600);
    CHECK(write(file, page.data(), kPageSize) == kPageSize);
    CHECK(close(file) == 0 && unlink(kPath) == 0);
  });
}

double time_map(double duration) {
  constexpr size_t kSize = 256 * kKiB;
  return time_each(duration, [] {
    void* start = mmap(nullptr, kSize, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(start != MAP_FAILED);
    for (size_t at = 0; at < kSize; at += kPageSize) static_cast<volatile char*>(start)[at] = 1;
    CHECK(munmap(start, kSize) == 0);
  });
}

double time_signal(double duration) {
  static volatile sig_atomic_t caught = 0;
  CHECK(signal(SIGUSR1, [](int) { caught = 1; }) != SIG_ERR);
  const pid_t self = getpid();
  return time_each(duration, [&] {
    caught = 0;
    CHECK(kill(self, SIGUSR1) == 0 && caught == 1);
  });
}

double time_thread(double duration) {
  const auto body = [](void* argument) { return argument; };
  return time_each(duration, [&] {
    pthread_t thread{};
    CHECK(pthread_create(&thread, nullptr, body, nullptr) == 0);
    CHECK(pthread_join(thread, nullptr) == 0);
  });
}

double time_fork(double duration) {
  return time_each(duration, [] {
    const pid_t child = fork();
    if (child == 0) _exit(0);
    reap(child);
  });
}

double time_spawn(double duration) {
  char program[] = "/bin/true";
  const std::array<char*, 2> arguments{program, nullptr};
  return time_each(duration, [&] {
    pid_t child = -1;
    CHECK(posix_spawn(&child, program, nullptr, nullptr, arguments.data(), environ) == 0);
    reap(child);
  });
}

double time_pipe(double duration) {
  std::array<int, 2> there{};
  std::array<int, 2> back{};
  CHECK(pipe(there.data()) == 0 && pipe(back.data()) == 0);
  char byte = 0;
  const pid_t child = fork();
  if (child == 0) {
    close(there[1]);
    while (read(there[0], &byte, 1) == 1) CHECK(write(back[1], &byte, 1) == 1);
    _exit(0);
  }
  close(back[1]);
  const double each = time_each(
      duration, [&] { CHECK(write(there[1], &byte, 1) == 1 && read(back[0], &byte, 1) == 1); });
  close(there[1]);
  reap(child);
  return each;
}

struct Operation {
  std::string_view name;
  double (*time)(double duration);
};

constexpr std::array<Operation, 11> kOperations{{
    {"syscall", time_syscall},
    {"stat", time_stat},
    {"open", time_open},
    {"read", time_read},
    {"create", time_create},
    {"map", time_map},
    {"signal", time_signal},
    {"thread", time_thread},
    {"fork", time_fork},
    {"spawn", time_spawn},
    {"pipe", time_pipe},
}};

}  // namespace
}  // namespace cordon::bench

int main(int count, char** values) {
  const std::span arguments(values, static_cast<size_t>(count));
  for (const auto& operation : cordon::bench::kOperations) {
    if (arguments.size() != 3 || operation.name != arguments[1]) continue;
    std::printf("%f\n", operation.time(std::strtod(arguments[2], nullptr) * 1e3));
    return 0;
  }
  std::fputs("usage: micro NAME MILLISECONDS\n", stderr);
  return 2;
}
