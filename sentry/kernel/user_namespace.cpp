#include "sentry/kernel/user_namespace.h"

#include <algorithm>
#include <charconv>

#include "sentry/kernel/kernel.h"

namespace cordon::sentry {
namespace {

struct FirstNamespace {
  explicit FirstNamespace(Kernel& kernel)
      : users(std::make_shared<UserNamespace>(Namespace::Origin{kernel.unique_id()}, 0)) {
    users->uids = users->gids = IdMap({{0, 0, kNoId}});
  }

  std::shared_ptr<UserNamespace> users;
};

void skip_blanks(std::string_view& text) {
  text.remove_prefix(std::min(text.find_first_not_of(" \t"), text.size()));
}

Result<IdMap::Run> parse_run(std::string_view line) {
  IdMap::Run run{};
  for (uint32_t* field : {&run.first, &run.kernel, &run.count}) {
    skip_blanks(line);
    const auto [end, error] = std::from_chars(line.begin(), line.end(), *field);
    if (error != std::errc()) return Errno{EINVAL};
    line = {end, line.end()};
  }
  skip_blanks(line);
  if (!line.empty() || run.count == 0 || run.count > kNoId - std::max(run.first, run.kernel)) {
    return Errno{EINVAL};
  }
  return run;
}

bool overlap(const IdMap::Run& a, const IdMap::Run& b) {
  return (a.first < b.first + b.count && b.first < a.first + a.count) ||
         (a.kernel < b.kernel + b.count && b.kernel < a.kernel + a.count);
}

}  // namespace

Result<IdMap> IdMap::parse(std::string_view text, const IdMap& outer) {
  std::vector<Run> runs;
  text = text.substr(0, text.find('\0'));
  do {
    const std::string_view line = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(line.size() + 1, text.size()));
    const Run run = TRY(parse_run(line));
    if (runs.size() == kMaxRuns ||
        std::ranges::any_of(runs, [&](const Run& other) { return overlap(run, other); })) {
      return Errno{EINVAL};
    }
    runs.push_back(run);
  } while (!text.empty());

  for (Run& run : runs) {
    const Result<uint32_t> kernel = outer.accept(run.kernel, run.count);
    if (!kernel.ok()) return Errno{EPERM};
    run.kernel = *kernel;
  }
  return IdMap(std::move(runs));
}

std::optional<uint32_t> IdMap::name_of(uint32_t kernel_id) const {
  for (const Run& run : runs_) {
    if (kernel_id - run.kernel < run.count) return run.first + (kernel_id - run.kernel);
  }
  return std::nullopt;
}

Result<uint32_t> IdMap::accept(uint32_t id, uint32_t count) const {
  for (const Run& run : runs_) {
    const uint32_t offset = id - run.first;
    if (offset < run.count && count <= run.count - offset) return run.kernel + offset;
  }
  return Errno{EINVAL};
}

const std::shared_ptr<UserNamespace>& UserNamespace::first(Kernel& kernel) {
  return kernel.subsystem<FirstNamespace>().users;
}

UserNamespace::UserNamespace(Origin origin, Uid its_creator)
    : Namespace(Kind::kUsers, std::move(origin)),
      creator(its_creator),
      depth(owner ? owner->depth + 1 : 0),
      allows_setgroups(!owner || owner->allows_setgroups) {}

}  // namespace cordon::sentry
