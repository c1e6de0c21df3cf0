// Users and groups, from a root's own /etc/passwd and /etc/group. A static binary has no NSS.
#pragma once

#include <string>
#include <vector>

#include "tools/cordon/cli/host_view.h"

namespace cordon::cli {

struct Account {
  uint32_t uid = 0;
  uint32_t gid = 0;
  std::vector<uint32_t> groups;
  std::string home = "/";
};

// Those in the text of /etc/passwd or /etc/group, cut if they are absurdly long.
class Names {
 public:
  explicit Names(std::string_view text);

  [[nodiscard]] bool has(uint32_t id) const { return names_.contains(id); }
  // The number, if it has none.
  [[nodiscard]] std::string of(uint32_t id) const;

 private:
  std::map<uint32_t, std::string> names_;
};

struct AccountFiles {
  static AccountFiles of(const HostView& host, std::string_view root);

  // As below. A failure names the files as lying under `root`.
  [[nodiscard]] Outcome<Account> find(std::string_view text, std::string_view root = "/") const;
  // The first from 1000 that neither file has.
  [[nodiscard]] uint32_t first_free_id() const;
  // Adds a user and a group of that name and id.
  Account add(const std::string& name, const std::string& home, uint32_t id);

  std::string users;
  std::string groups;
};

// Reads USER[:GROUP] as Docker does. Each is a name or a number. A number needs no entry, and a
// user without one is in group 0. Naming a group leaves out the user's other groups.
Outcome<Account> find_account(const HostView& host, std::string_view root, std::string_view text);

}  // namespace cordon::cli
