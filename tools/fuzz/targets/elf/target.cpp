// The file that a guest executes is hostile. An input is the contents of /bin/sample, and after the
// text "<second>" those of /bin/second, for the first to name as its interpreter. Besides what
// machine.h checks, a refusal must be one that execve(2) lists, and must leave the caller running.
#include <algorithm>

#include "tools/fuzz/machine/machine.h"

namespace cordon::fuzz {
namespace {

constexpr std::string_view kSeparator = "<second>";
constexpr std::array kRefusals{E2BIG, EACCES,       EINVAL, EIO,     EISDIR, ELIBBAD,
                               ELOOP, ENAMETOOLONG, ENOENT, ENOEXEC, ENOMEM, ENOTDIR};

const std::vector<program::Step>& steps() {
  static const auto kSteps = program::lay_out(program::parse(R"(
    execve("/bin/sample", pointer["sample", "argument", NULL], pointer["A=b", NULL])
    getpid())")
                                                  .take())
                                 .take();
  return kSteps;
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const Bytes input = std::as_bytes(std::span(data, size));
  const size_t end = std::min(as_text(input).find(kSeparator), size);
  bool was_refused = false;
  bool went_on = false;
  const auto note = [&](const program::Step& step, uint64_t result,
                        platform::AddressSpace& /*space*/) {
    went_on = &step == &steps().back();
    if (!is_error(result)) return;
    was_refused = true;
    CHECK(std::count(kRefusals.begin(), kRefusals.end(), static_cast<int>(-result)) == 1);
  };
  run(steps(), {.executables = {{"sample", input.first(end)},
                                {"second", input.subspan(std::min(end + kSeparator.size(), size))}},
                .wants_tree = [](std::string_view /*path*/) { return false; },
                .on_return = note});
  CHECK(went_on || !was_refused);
  return 0;
}

}  // namespace cordon::fuzz
