#include "tools/cordon/cli/image_cache.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <cstdio>
#include <filesystem>

#include <fmt/core.h>

#include "platform/base/defer.h"
#include "platform/base/encodings.h"
#include "platform/base/log.h"
#include "tools/cordon/cli/extraction.h"
#include "tools/cordon/digest/digest.h"
#include "tools/cordon/image/manifest.h"
#include "tools/cordon/image/stack.h"
#include "tools/cordon/layer/files.h"
#include "tools/cordon/text/text.h"

namespace cordon::cli {
namespace {

using layer::checked;

constexpr const char* kRoot = "root";
constexpr const char* kConfiguration = "config.json";
constexpr std::string_view kWriting = "cannot write to the cache";

Outcome<std::string> provide_cache(const Caller& caller) {
  std::string base = caller.variable("XDG_CACHE_HOME");
  if (!base.starts_with('/')) base = caller.variable("HOME") + "/.cache";
  if (base == "/.cache") return Failure{"there is nowhere to unpack it; set XDG_CACHE_HOME"};
  std::error_code error;
  std::filesystem::create_directories(base + "/cordon", error);
  // Its set-user-id programs must be out of other users' reach.
  const std::string path = base + "/cordon/images";
  if (mkdir(path.c_str(), S_IRWXU) != 0 && errno != EEXIST) {
    return failure("cannot make " + path, Errno::last());
  }
  return std::filesystem::canonical(path, error).string();
}

// By the file, and not by what it claims, so that no image can pass for another.
std::string name_for(const Resolved& source) {
  std::string facts = "1";
  for (const char* part : {"", "/index.json", "/manifest.json"}) {
    struct stat file {};
    if (stat((source.path + part).c_str(), &file) != 0 || S_ISDIR(file.st_mode)) continue;
    facts += fmt::format(" {} {} {} {}", file.st_ino, file.st_size, file.st_ctim.tv_sec,
                         file.st_ctim.tv_nsec);
  }
  return to_hex(sha256(facts + source.path).substr(0, 16));
}

Outcome<void> unpack(const Resolved& source, const std::string& draft_path, int draft,
                     sandbox::Isolation isolation, const HostView& host) {
  // All of its archives share one sandbox's share of the disk.
  const uint64_t share = sandbox::configuration_for({}, draft_path).disk_limit;
  const auto extract_to = [&](const std::string& from, const std::string& member,
                              const std::string& target) -> Outcome<void> {
    const uint64_t used = TRY(layer::space_of(draft).context(kWriting));
    return extract(from, member, target, isolation, share - std::min(used, share - 1), host);
  };
  std::string parts = source.path;
  if (!source.facts.is_directory()) {
    parts = draft_path + "/parts";
    TRY(layer::provide_directory(draft, "parts").context(kWriting));
    TRY(extract_to(source.path, "", parts));
  }
  const auto manifest = TRY(image::Manifest::read(TRY(layer::locate(parts).context(parts)).get()));
  const UniqueFd root = TRY(layer::provide_directory(draft, kRoot).context(kWriting));
  for (const std::string& archive : manifest.layers) {
    const UniqueFd files = TRY(layer::provide_directory(draft, "layer").context(kWriting));
    TRY(extract_to(parts, archive, draft_path + "/layer"));
    TRY(checked(fchmodat(draft, "layer", S_IRWXU, 0)).context(kWriting));
    TRY(image::stack_layer(files.get(), root.get()).context("cannot apply its " + archive));
    TRY(layer::remove_tree(draft, "layer").context(kWriting));
  }
  TRY(layer::remove_tree(draft, "parts").context(kWriting));
  TRY(checked(fchmodat(draft, kRoot, 0755, 0)).context(kWriting));
  const UniqueFd file = TRY(layer::create_file(draft, kConfiguration).context(kWriting));
  TRY(layer::write_all(file.get(), text_bytes(manifest.configuration)).context(kWriting));
  return checked(syncfs(file.get())).context(kWriting);
}

// Returns its directory in the cache.
Outcome<std::string> provide_image(const SandboxOptions& options, const HostView& host) {
  const Resolved source = TRY(host.resolve(options.image).context("cannot find it"));
  if (!source.facts.is_directory() && !source.facts.is_regular()) {
    return Failure{"it is neither a directory nor a regular file"};
  }
  const std::string cache_path = TRY(provide_cache(host.caller()));
  const std::string name = name_for(source);
  const UniqueFd cache(open(cache_path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  const auto is_there = [&] { return layer::status_at(cache.get(), name).ok(); };
  if (is_there()) return join_path(cache_path, name);

  // One at a time, so that the draft that one has left behind is the next one's to remove.
  TRY(checked(flock(cache.get(), LOCK_EX)).context(kWriting));
  if (is_there()) return join_path(cache_path, name);
  if (isatty(STDERR_FILENO) != 0) log_line("unpacking " + options.image);
  constexpr const char* kDraft = "draft";
  TRY(layer::remove_tree(cache.get(), kDraft).context(kWriting));
  // After a failure, the first error says more.
  const Defer clear([&] { ignore(layer::remove_tree(cache.get(), kDraft)); });
  const UniqueFd draft = TRY(layer::provide_directory(cache.get(), kDraft).context(kWriting));
  TRY(unpack(source, join_path(cache_path, kDraft), draft.get(), options.isolation, host));
  TRY(checked(renameat(cache.get(), kDraft, cache.get(), name.c_str())).context(kWriting));
  return join_path(cache_path, name);
}

Outcome<void> take_from_image(SandboxOptions& options, const HostView& host) {
  if (!options.rootfs.empty()) return Failure{"--rootfs names a root too; choose one"};
  const std::string directory = TRY(provide_image(options, host));
  const auto defaults =
      TRY(image::Defaults::parse(host.text_of(join_path(directory, kConfiguration))));
  options.rootfs = join_path(directory, kRoot);
  for (const std::string& text : defaults.environment) {
    // With no value, it would ask for the caller's.
    const Variable variable = parse_variable(text).value_or({});
    if (variable.value) options.image_variables.push_back(variable);
  }
  if (options.is_for_others) return {};
  if (options.user.empty()) options.user = defaults.user;
  if (!defaults.directory.empty()) {
    options.directory = join_path(join_path("/", defaults.directory), options.directory);
  }
  return {};
}

}  // namespace

Outcome<void> use_image(SandboxOptions& options, const HostView& host) {
  if (options.image.empty()) return {};
  const Outcome<void> taken = take_from_image(options, host);
  if (taken.ok()) return {};
  return Failure{fmt::format("--image '{}': {}", options.image, taken.error().message)};
}

}  // namespace cordon::cli
