// One of a sandbox's users, for whom a client acts.
#pragma once

#include "tools/cordon/cli/accounts.h"
#include "tools/cordon/guest/errand.h"

namespace cordon::guest {

using cli::Environment;

// Refuses a name that no environment can hold.
Answer<void> check_variables(const Environment& variables);
// Puts each in the place of any by that name.
void set_variables(control::Command& command, const Environment& variables);

class Actor {
 public:
  // With no name, the user of the sandbox's model. Others come from its own /etc/passwd.
  static Answer<Actor> find(std::shared_ptr<Remote> remote, const std::string& name = "");

  [[nodiscard]] const std::shared_ptr<Remote>& remote() const { return remote_; }
  // A relative path starts where commands do, and ~ is the home directory.
  [[nodiscard]] std::string absolute(std::string_view path) const;
  // It leads a session of its own. `directory` may be relative, or empty.
  [[nodiscard]] control::Command command(std::vector<std::string> arguments,
                                         const Environment& variables,
                                         std::string_view directory) const;
  [[nodiscard]] Answer<Errand> send(const errand::Action& action, std::string subject,
                                    int stream = -1) const;

  // Says why, if the container could not be built.
  [[nodiscard]] Answer<void> await_start() const;

  // The paths are absolute.
  [[nodiscard]] Answer<errand::Entry> describe(const std::string& path) const;
  [[nodiscard]] Answer<std::vector<errand::Entry>> list(const std::string& path, uint32_t depth,
                                                        const Holder& hold = hold_freely) const;
  // It stops once it has more than `limit` bytes.
  [[nodiscard]] Answer<std::string> read(const std::string& path, size_t limit) const;
  // `source` gives the bytes in pieces, and then an empty one.
  using Source = std::function<Answer<std::string_view>()>;
  [[nodiscard]] Answer<void> write(const std::string& path, const Source& source) const;
  // A file that cannot be read is taken as empty.
  [[nodiscard]] Answer<cli::AccountFiles> accounts() const;

 private:
  explicit Actor(std::shared_ptr<Remote> remote);

  std::shared_ptr<Remote> remote_;
  control::Command model_;
};

}  // namespace cordon::guest
