#include "tools/cordon/oci/config/mount_options.h"

#include <sys/sysinfo.h>

#include <algorithm>
#include <array>
#include <charconv>

#include "platform/base/ascii.h"
#include "tools/cordon/text/text.h"

namespace cordon::oci {
namespace {

struct Switch {
  std::string_view word;
  bool MountOptions::*member;
  bool value;
};

// A mount's flags hold for all that is mounted below it on the host, so the forms that start with
// "r" are the same as the others.
constexpr auto kSwitches = std::to_array<Switch>({
    {"bind", &MountOptions::is_bind, true},
    {"rbind", &MountOptions::is_recursive, true},
    {"ro", &MountOptions::read_only, true},
    {"rro", &MountOptions::read_only, true},
    {"rw", &MountOptions::read_only, false},
    {"rrw", &MountOptions::read_only, false},
    {"nosuid", &MountOptions::no_setuid, true},
    {"rnosuid", &MountOptions::no_setuid, true},
    {"suid", &MountOptions::no_setuid, false},
    {"rsuid", &MountOptions::no_setuid, false},
    {"noexec", &MountOptions::no_execute, true},
    {"rnoexec", &MountOptions::no_execute, true},
    {"exec", &MountOptions::no_execute, false},
    {"rexec", &MountOptions::no_execute, false},
    {"tmpcopyup", &MountOptions::copies_up, true},
    {"notmpcopyup", &MountOptions::copies_up, false},
});

// docs/containers.md says why each is safe to pass over.
constexpr std::string_view kIdleWords =
    "defaults async dev nodev rdev rnodev nomand silent loud iversion noiversion newinstance "
    "atime noatime diratime nodiratime relatime norelatime strictatime nostrictatime lazytime "
    "nolazytime ratime rnoatime rdiratime rnodiratime rrelatime rnorelatime rstrictatime "
    "rnostrictatime private rprivate slave rslave shared rshared unbindable runbindable";
constexpr std::string_view kIdleKeys = "ptmxmode nr_inodes context";

bool lists(std::string_view words, std::string_view word) {
  return std::ranges::count(split(words, ' '), word) != 0;
}

uint64_t host_memory() {
  struct sysinfo machine {};
  sysinfo(&machine);
  return uint64_t{machine.totalram} * machine.mem_unit;
}

// As Linux's tmpfs reads it, where 0 is no limit.
std::optional<uint64_t> parse_size(std::string_view text) {
  constexpr uint64_t kMost = uint64_t{1} << 60;
  uint64_t number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  const std::string unit = lower_case(std::string_view(end, text.end()));
  const size_t power = unit.empty() ? 0 : std::string_view("kmgtp").find(unit) + 1;
  if (error != std::errc() || unit.size() > 1 || (power == 0 && !unit.empty() && unit != "%"))
    return std::nullopt;
  const uint64_t scale = unit == "%" ? host_memory() / 100 : uint64_t{1} << (10 * power);
  return number == 0 || number > kMost / scale ? kMost : page_up(number * scale);
}

std::optional<uint32_t> parse_mode(std::string_view text) {
  uint32_t mode = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), mode, 8);
  if (error != std::errc() || end != text.end() || mode > 07777) return std::nullopt;
  return mode;
}

// False if it is not understood.
bool take_setting(MountOptions& options, std::string_view key, std::string_view value) {
  if (key == "size") return (options.size = parse_size(value)).has_value();
  if (key == "mode") return (options.mode = parse_mode(value)).has_value();
  if (key != "uid" && key != "gid") return lists(kIdleKeys, key);
  const std::optional<uint32_t> id = parse_number(value);
  (key == "uid" ? options.uid : options.gid) = id.value_or(0);
  return id.has_value();
}

bool take(MountOptions& options, std::string_view word) {
  if (const size_t equals = word.find('='); equals != std::string_view::npos) {
    return take_setting(options, word.substr(0, equals), word.substr(equals + 1));
  }
  const auto* found = std::ranges::find(kSwitches, word, &Switch::word);
  if (found == kSwitches.end()) return word.empty() || lists(kIdleWords, word);
  options.*found->member = found->value;
  return true;
}

}  // namespace

MountOptions MountOptions::read(const Field& options) {
  MountOptions result;
  for (const Field& item : options.items()) {
    if (!take(result, item.text()))
      item.refuse("Cordon cannot honour the option '" + item.text() + "'");
  }
  result.is_bind |= result.is_recursive;
  return result;
}

std::vector<std::string> MountOptions::known_words() {
  std::vector<std::string> words;
  for (const std::string_view word : split(kIdleWords, ' ')) words.emplace_back(word);
  for (const Switch& known : kSwitches) words.emplace_back(known.word);
  std::ranges::sort(words);
  return words;
}

uint64_t default_tmpfs_size() { return page_up(host_memory() / 2); }

}  // namespace cordon::oci
