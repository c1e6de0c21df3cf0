// The keys that clients show. A server notices at once when `cordon keys` changes them.
#pragma once

#include <mutex>

#include "platform/base/duration.h"
#include "tools/cordon/serve/fleet/state.h"

namespace cordon::serve {

struct Key {
  // Tells it from an earlier key by the same name, and does not give it away.
  [[nodiscard]] std::string fingerprint() const;

  std::string name;
  std::string secret;
  std::optional<uint32_t> max_sandboxes;
};

class Keys {
 public:
  Keys(UniqueFd directory, std::string path)
      : directory_(std::move(directory)), path_(std::move(path)) {}
  static Outcome<std::unique_ptr<Keys>> open(const std::string& state);

  Outcome<Key> add(const std::string& name, std::optional<uint32_t> max_sandboxes);
  Outcome<Key> read(const std::string& name) const;
  Outcome<void> revoke(const std::string& name);

  // A file that cannot be understood is logged, and changes nothing. A failure says nothing of any
  // key.
  Outcome<std::vector<Key>> list();

 private:
  [[nodiscard]] Outcome<void> check_name(const std::string& name) const;

  const UniqueFd directory_;
  const std::string path_;

  std::mutex mutex_;
  std::vector<Key> known_;
  std::optional<Duration> known_as_of_;  // The directory's time.
  std::vector<std::string> complaints_;
};

}  // namespace cordon::serve
