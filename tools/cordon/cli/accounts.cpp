#include "tools/cordon/cli/accounts.h"

#include <algorithm>

#include <fmt/core.h>

#include "tools/cordon/text/text.h"

namespace cordon::cli {
namespace {

// Both files start a line with a name, a password and an id.
using Entry = std::vector<std::string_view>;
constexpr size_t kName = 0;
constexpr size_t kId = 2;
constexpr size_t kUserGroup = 3;
constexpr size_t kUserHome = 5;
constexpr size_t kGroupMembers = 3;

// To Linux, the highest number means "no id".
std::optional<uint32_t> parse_id(std::string_view text) {
  const auto id = parse_number(text);
  return id == UINT32_MAX ? std::nullopt : id;
}

std::vector<Entry> entries(std::string_view text, size_t last_field) {
  std::vector<Entry> result;
  for (const std::string_view line : lines(text)) {
    Entry entry = split(line, ':');
    if (entry.size() > last_field && parse_id(entry[kId])) result.push_back(std::move(entry));
  }
  return result;
}

uint32_t id_of(const Entry& entry) { return parse_id(entry[kId]).value_or(0); }

// Empty if there is none.
Entry find_entry(const std::vector<Entry>& all, std::string_view name_or_id) {
  const auto id = parse_id(name_or_id);
  for (const Entry& entry : all) {
    if (id ? id_of(entry) == *id : entry[kName] == name_or_id) return entry;
  }
  return {};
}

Outcome<uint32_t> find_id(const Entry& entry, std::string_view name_or_id, std::string_view file) {
  if (!entry.empty()) return id_of(entry);
  if (const auto id = parse_id(name_or_id)) return *id;
  return Failure{fmt::format("'{}' is neither an id nor a name in {}", name_or_id, file)};
}

}  // namespace

AccountFiles AccountFiles::of(const HostView& host, std::string_view root) {
  return {host.text_of("/etc/passwd", root), host.text_of("/etc/group", root)};
}

Names::Names(std::string_view text) {
  constexpr size_t kLongest = 64;
  for (const Entry& entry : entries(text, kId))
    names_.try_emplace(id_of(entry), entry[kName].substr(0, kLongest));
}

std::string Names::of(uint32_t id) const { return has(id) ? names_.at(id) : std::to_string(id); }

uint32_t AccountFiles::first_free_id() const {
  uint32_t id = 1000;
  for (const Names taken(users + "\n" + groups); taken.has(id);) ++id;
  return id;
}

Account AccountFiles::add(const std::string& name, const std::string& home, uint32_t id) {
  for (std::string* text : {&users, &groups}) {
    if (!text->empty() && !text->ends_with('\n')) *text += '\n';
  }
  users += fmt::format("{0}:x:{1}:{1}::{2}:/bin/bash\n", name, id, home);
  groups += fmt::format("{}:x:{}:\n", name, id);
  return {.uid = id, .gid = id, .home = home};
}

Outcome<Account> AccountFiles::find(std::string_view text, std::string_view root) const {
  const auto parts = split(text, ':');
  if (parts.size() > 2) return Failure{fmt::format("'{}': expected USER[:GROUP]", text)};

  const Entry user = find_entry(entries(users, kUserHome), parts[0]);
  Account account{.uid = TRY(find_id(user, parts[0], join_path(root, "etc/passwd")))};
  if (!user.empty()) {
    account.gid = parse_id(user[kUserGroup]).value_or(0);
    if (user[kUserHome].starts_with('/')) account.home = user[kUserHome];
  }

  const auto known = entries(groups, kGroupMembers);
  if (parts.size() == 2 && !parts[1].empty()) {
    account.gid = TRY(find_id(find_entry(known, parts[1]), parts[1], join_path(root, "etc/group")));
  } else if (!user.empty()) {
    for (const Entry& group : known) {
      const auto members = split(group[kGroupMembers], ',');
      if (std::count(members.begin(), members.end(), user[kName]) != 0) {
        account.groups.push_back(id_of(group));
      }
    }
  }
  return account;
}

Outcome<Account> find_account(const HostView& host, std::string_view root, std::string_view text) {
  Outcome<Account> account = AccountFiles::of(host, root).find(text, root);
  if (!account.ok()) return Failure{"--user: " + account.error().message};
  return account;
}

}  // namespace cordon::cli
