// What a fallen sentry could send as a line of the trace.
#include "tools/cordon/cli/trace_output.h"

#include <sys/mman.h>

#include <fstream>

#include <gtest/gtest.h>

#include "sentry/control/protocol.h"

namespace cordon::cli {
namespace {

std::string written_for(std::string_view text) {
  const UniqueFd file(memfd_create("trace", 0));
  const std::string path = "/proc/self/fd/" + std::to_string(file.get());
  const auto output = OutputFile::open({.path = path, .limit = UINT64_MAX}).take();
  output->begin();
  write_trace_line(output.get(), text);
  EXPECT_EQ(output->finish(3).value_or(0), 3);
  std::string all;
  std::getline(std::ifstream(path), all, '\0');
  return all;
}

TEST(TraceOutput, LetsNoLineDriveATerminalOrForgeAnother) {
  EXPECT_EQ(written_for("a\nb\x1b[2J\xff"), "a\\x0ab\\x1b[2J\\xff\n");
}

TEST(TraceOutput, CutsALongLine) {
  EXPECT_EQ(written_for(std::string(kMiB, 'x')).size(), control::Tracing::kMaxLine + 1);
}

}  // namespace
}  // namespace cordon::cli
