#include "netstack/gateway/policy/host_name.h"

#include <algorithm>

#include "platform/base/ascii.h"

namespace cordon::gateway {
namespace {

constexpr size_t kMaxName = 253;
constexpr size_t kMaxLabel = 63;

bool has_only(std::string_view text, std::string_view characters) {
  return text.find_first_not_of(characters) == std::string_view::npos;
}

// As inet_aton reads one, which makes 127.0.0.1 of 0x7f.1, 0177.1 and 2130706433.
bool is_number(std::string_view label) {
  return label.starts_with("0x") ? has_only(label.substr(2), "0123456789abcdef")
                                 : has_only(label, "0123456789");
}

}  // namespace

Outcome<std::string> normal_name(std::string_view text) {
  if (text.ends_with('.')) text.remove_suffix(1);
  if (text.empty()) return Failure{"there is no name; give one such as example.com"};
  if (std::ranges::any_of(text, [](char byte) { return (byte & 0x80) != 0; })) {
    return Failure{"the name is not ASCII; write it in punycode, the form with xn--"};
  }
  if (text.size() > kMaxName) return Failure{"a name has at most 253 characters"};

  std::string name = lower_case(text);
  if (!has_only(name, "abcdefghijklmnopqrstuvwxyz0123456789-_.")) {
    return Failure{"a name has only letters, digits, hyphens, underscores and dots"};
  }
  // A program that is given such a name would take it for an option.
  if (name.starts_with('-')) return Failure{"a name cannot start with a hyphen"};
  std::string_view label;
  for (size_t start = 0; start <= name.size(); start += label.size() + 1) {
    label = std::string_view(name).substr(start, name.find('.', start) - start);
    if (label.empty()) return Failure{"the name has an empty label; remove the extra dot"};
    if (label.size() > kMaxLabel) return Failure{"a name has at most 63 characters between dots"};
  }
  if (is_number(label)) {
    return Failure{
        "it is neither a name nor a plain address; write four decimal numbers from 0 to 255 with "
        "no leading zeros, such as 192.0.2.1"};
  }
  return name;
}

bool is_below(std::string_view name, std::string_view parent) {
  return name.size() > parent.size() + 1 && name.ends_with(parent) &&
         name[name.size() - parent.size() - 1] == '.';
}

}  // namespace cordon::gateway
