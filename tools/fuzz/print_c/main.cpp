// fuzz-print-c FILE: what `cordon replay --print-c` prints, for a build that has no cordon.
#include <cstdio>

#include "platform/base/kernel_text.h"
#include "platform/base/log.h"
#include "tools/fuzz/program/to_c.h"

namespace cordon {
namespace {

Outcome<void> print_c(const std::string& path) {
  const std::string text = TRY(host::read_text(path).context("cannot read it"));
  const std::string source = TRY(program::to_c(TRY(program::parse(text))));
  if (std::fputs(source.c_str(), stdout) < 0 || std::fflush(stdout) != 0) {
    return failure("cannot write to stdout", Errno::last());
  }
  return {};
}

}  // namespace
}  // namespace cordon

int main(int argc, char** argv) {
  if (argc != 2) {
    cordon::log_line("usage: fuzz-print-c FILE");
    return 2;
  }
  const std::string path = argv[1];
  const cordon::Outcome<void> printed = cordon::print_c(path);
  if (!printed.ok()) cordon::log_line(path + ": " + printed.error().message);
  return printed.ok() ? 0 : 1;
}
