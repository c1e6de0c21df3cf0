// A guest's code and tables are hostile. An input is an ELF image as it is mapped, and each pair of
// bytes in it that would be a syscall is planned for: in the function that the tables give, or else
// with all of the input for its function. A plan must overwrite only one whole instruction before
// the site, and each place in its trampoline must stand for one from there to the site.
#include "sentry/patch/detour.h"
#include "sentry/patch/functions.h"

namespace cordon::fuzz {
namespace {

using namespace sentry;

constexpr Address kImage{0x400000};
constexpr Address kPlace{0x500000};
constexpr int kMaxSites = 8;

void check_plan(const Approach& approach, Range function) {
  CHECK(function.contains(Range{approach.start(), approach.site + 2}));
  const Address next = approach.steps.size() > 1 ? approach.steps[1].origin : approach.site;
  CHECK(next - approach.start() >= Detour::kJumpSize);
  const auto detour = plan_detour(approach, kPlace, {text_bytes("\x90"), {1}});
  if (!detour) return;
  CHECK(detour->origins.front() == std::pair(kPlace, approach.start()));
  CHECK(detour->origins.back().second == approach.site);
  for (size_t index = 1; index < detour->origins.size(); ++index) {
    const auto [copy, origin] = detour->origins[index];
    CHECK(copy > detour->origins[index - 1].first && copy - kPlace < detour->trampoline.size());
    CHECK(origin > detour->origins[index - 1].second);
  }
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const Bytes image = std::as_bytes(std::span(data, size));
  const Range whole{kImage, kImage + size};
  const auto read = [&](MutableBytes into, uint64_t address) -> Result<void> {
    const auto range = Range::sized({address}, into.size());
    if (!range || !whole.contains(*range)) return Errno{EFAULT};
    copy_bytes(into, image.subspan(range->start - kImage));
    return {};
  };
  size_t at = 0;
  for (int count = 0; count < kMaxSites; ++count, ++at) {
    at = as_text(image).find("\x0f\x05", at);
    if (at == std::string_view::npos) break;
    const Address site = kImage + at;
    const Range function = find_function(kImage, site, read).value_or(whole);
    CHECK(function.contains(site));
    if (!whole.contains(function)) continue;
    const Bytes code = image.subspan(function.start - kImage, function.size());
    if (const auto approach = find_approach(code, function.start, site)) {
      check_plan(*approach, function);
    }
  }
  return 0;
}

}  // namespace cordon::fuzz
