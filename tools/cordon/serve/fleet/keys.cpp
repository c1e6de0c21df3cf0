#include "tools/cordon/serve/fleet/keys.h"

#include <unistd.h>

#include <algorithm>

#include <fmt/core.h>

#include "platform/base/encodings.h"
#include "platform/base/host_io.h"
#include "platform/base/log.h"
#include "tools/cordon/digest/digest.h"
#include "tools/cordon/layer/files.h"
#include "tools/cordon/text/text.h"
#include "tools/cordon/text/timestamps.h"

namespace cordon::serve {
namespace {

using oci::Json;

constexpr size_t kMaxName = 64;
constexpr size_t kSecretSize = 20;
// E2B's Python SDK insists on it.
constexpr std::string_view kPrefix = "e2b_";

Failure no_such(const std::string& name) {
  return {fmt::format("there is no key named '{}'; see cordon keys list", name)};
}

}  // namespace

std::string Key::fingerprint() const { return to_hex(sha256(secret).substr(0, 8)); }

Outcome<std::unique_ptr<Keys>> Keys::open(const std::string& state) {
  UniqueFd directory = TRY(open_state(state, "keys"));
  return std::make_unique<Keys>(std::move(directory), join_path(state, "keys"));
}

Outcome<void> Keys::check_name(const std::string& name) const {
  const bool is_plain = lower_case(name).find_first_not_of(
                            "abcdefghijklmnopqrstuvwxyz0123456789-_.@") == std::string::npos;
  if (is_plain && !name.empty() && name.size() <= kMaxName && name.find_first_of(".-") != 0)
    return {};
  return Failure{fmt::format(
      "'{}' cannot name a key in {}: use up to {} letters, digits and -_.@, with no - or . first",
      name, path_, kMaxName)};
}

Outcome<Key> Keys::add(const std::string& name, std::optional<uint32_t> max_sandboxes) {
  TRY(check_name(name));
  Key key{name, std::string(kPrefix) + make_secret(kSecretSize), max_sandboxes};
  Json document = Json::object().set("secret", key.secret);
  if (max_sandboxes) document.set("max_sandboxes", Json::number(*max_sandboxes));
  Result<void> written = write_state_file(directory_.get(), name, document, /*replaces=*/false);
  if (written.failed_with(EEXIST))
    return Failure{fmt::format("there is a key named '{}' already; revoke it first", name)};
  TRY(std::move(written).context("cannot write to " + path_));
  return key;
}

Outcome<Key> Keys::read(const std::string& name) const {
  TRY(check_name(name));
  const std::optional<oci::Field> document =
      TRY(read_state_file(directory_.get(), name, join_path(path_, name)));
  if (!document) return no_such(name);
  Key key{name, (*document)["secret"].text()};
  if (key.secret.size() < 2 * kSecretSize) (*document)["secret"].refuse("it is too short");
  if (const auto count = (*document)["max_sandboxes"].natural(UINT32_MAX))
    key.max_sandboxes = static_cast<uint32_t>(*count);
  TRY(document->verdict());
  return key;
}

Outcome<void> Keys::revoke(const std::string& name) {
  TRY(check_name(name));
  Result<void> removed = layer::checked(unlinkat(directory_.get(), name.c_str(), 0));
  if (removed.failed_with(ENOENT)) return no_such(name);
  TRY(std::move(removed).context("cannot write to " + path_));
  return host::sync(directory_.get()).context("cannot write to " + path_);
}

Outcome<std::vector<Key>> Keys::list() {
  const std::lock_guard lock(mutex_);
  const timespec changed = TRY(host::status(directory_.get()).context(path_)).st_ctim;
  const Duration time = Duration::seconds(changed.tv_sec) + Duration::nanoseconds(changed.tv_nsec);
  if (known_as_of_ == time) return known_;

  // A second change in the same tick of the file system's clock would leave that time as it is.
  const bool is_settled = time_of_day() - time > Duration::seconds(2);
  std::vector<Key> keys;
  std::vector<std::string> complaints;
  for (const std::string& name :
       TRY(layer::names_in(directory_.get()).context("cannot read " + path_))) {
    if (name.starts_with('.')) continue;
    Outcome<Key> key = read(name);
    if (key.ok()) {
      keys.push_back(key.take());
      continue;
    }
    // Only removing a key revokes it, and no shortage of the host's.
    const auto old = std::ranges::find(known_, name, &Key::name);
    if (old != known_.end()) keys.push_back(*old);
    complaints.push_back(key.error().message);
    if (std::ranges::count(complaints_, complaints.back()) == 0) log_line(complaints.back());
  }
  known_ = std::move(keys);
  complaints_ = std::move(complaints);
  known_as_of_ = is_settled && complaints_.empty() ? std::optional(time) : std::nullopt;
  return known_;
}

}  // namespace cordon::serve
