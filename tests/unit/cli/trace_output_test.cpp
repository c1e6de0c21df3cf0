// What a fallen sentry could send as a line of the trace.
#include "tools/cordon/cli/trace_output.h"

#include <sys/mman.h>

#include <fstream>

#include <gtest/gtest.h>

namespace cordon::cli {
namespace {

std::string written_for(std::string_view text) {
  const UniqueFd file(memfd_create("trace", MFD_CLOEXEC));
  const std::string path = "/proc/self/fd/" + std::to_string(file.get());
  TraceOutput output = TraceOutput::open(control::Tracing{}, path, std::nullopt).take();
  output.add(text);
  EXPECT_EQ(output.finish(3).value_or(0), 3);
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
