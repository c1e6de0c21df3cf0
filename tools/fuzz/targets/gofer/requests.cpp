#include "tools/fuzz/targets/gofer/requests.h"

#include <cstdlib>

namespace cordon::fuzz {
namespace {

using namespace gofer;

constexpr auto kForms = std::to_array<std::string_view>({
    "lookup $h $p",
    "walk $h $d $p",
    "status $h $p",
    "set $h $p $m $u $u $s $t $t",
    "list $h $d $s $b",
    "open $h $p $b",
    "create $h $p $y $m $u $u $l",
    "create $h $p 040000 0755 - - -",
    "create $h $p 0100000 0644 - - -",
    "link $h $p $h $p",
    "remove $h $p $b",
    "rename $h $p $h $p $f",
    "rename 0 $d 0 $p $f",
    "sync $h $p $b",
    "usage $h $p",
    "consult $h $o $y $p $p",
    "getxattr $h $p $a",
    "listxattrs $h $p",
    "setxattr $h $p $a $z $f",
    "removexattr $h $p $a",
    "watch $h $p",
    "release $h $h",
    "audit",
    "ask $b",
    "garble $i $z",
    "message $z $c",
    "packet $i $z $c",
    "several $h $d $p",
});

constexpr auto kKinds = std::to_array<Grammar::Kind>({
    {'h', "0 0 0 0 0 0 0 0 0 0 0= 1 1 2 2 3 3 4 5 6 6 6= 7 8 9 -1"},
    {'p', "- $n $n $n $d $d/$n $d/$n $p/$n $k $k $k $d/ $x $d/$x $x/$n"},
    {'d', "- a b a/b dir conf cargo src deploy .git .git/refs .git/hooks .ssh private out $p"},
    {'k',
     "file setuid fifo peek dir/file dir/.env dir/shown.pem .ssh/key conf/token token-twin "
     "cargo/credentials deploy/plan src/a.lock src/rules rules-twin .git/HEAD .git/config out/file "
     "shadow private/file .git/objects/info/alternates"},
    {'n',
     "a a b b file dir conf token cargo credentials src rules deploy .env .ENV .ssh a.pem "
     "shown.pem "
     "a.lock .git .GIT HEAD config commondir hooks refs logs objects info alternates"},
    {'x', ". .. ../outside ..%2foutside %2foutside .ssh%2fkey .env%00 {n}255 {n}256 {a/}40a %ff*"},
    {'a', "user.a user.a user.b user. user.a%00 user.{n}256 trusted.a security.capability -"},
    {'l', "- file .. ../outside /outside .ssh deploy %00 {l}4096"},
    {'y', "0100000 0100000 040000 040000 0120000 0120000 010000 0140000 020000 060000 0 -1"},
    {'m', "- - - 0 0644 0755 0777 01777 02755 04755 06777 010644"},
    {'u', "- - - 0 1000 -1"},
    {'s', "- - - 0 1 3 0x7fffffffffffffff -1"},
    {'t', "- - - 0 1 1073741823 1073741822 1000000000 -1"},
    {'f', "0 0 0 1 2 2 3 4"},
    {'o', "0 1 2 3 3 3 4 5 6"},
    {'b', "0 1"},
    {'i', "- 0 1 1 4 5 9 13 20 0x800000 -1"},
    {'z', "- %00 %01 %02 %0d %ff {%ff}4 %0d{%00}4 %02{%00}9 {%00}16384 {%00}16385"},
    {'c', "0 0 0 1 16"},
});

class Reader {
 public:
  Reader(Line& line, Identity last_seen) : line_(line), last_seen_(last_seen) {}

  std::optional<Request> read() {
    const std::string_view verb = line_.verb();
    if (verb == "lookup") return Lookup{name()};
    if (verb == "walk") return Walk{place(), line_.names()};
    if (verb == "status") return GetStatus{place()};
    if (verb == "set")
      return SetStatus{place(), id(), id(), id(), line_.maybe<uint64_t>(), time(), time()};
    if (verb == "list") return List{place(), line_.number<int64_t>(), flag()};
    if (verb == "open") return Open{place(), flag()};
    if (verb == "several") return OpenSeveral{place(), line_.names()};
    if (verb == "create") return Create{name(), mode(), number(), number(), line_.text()};
    if (verb == "link") return Link{place(), name()};
    if (verb == "remove") return Remove{name(), flag()};
    if (verb == "rename") return Rename{name(), name(), number()};
    if (verb == "sync") return Sync{place(), flag()};
    if (verb == "usage") return GetUsage{place()};
    if (verb == "consult")
      return Consult{number(), {line_.number<Operation>(), number(), line_.names(), line_.names()}};
    if (verb == "getxattr") return GetXattr{place(), line_.text()};
    if (verb == "listxattrs") return ListXattrs{place()};
    if (verb == "setxattr") return SetXattr{place(), line_.text(), line_.text(), number()};
    if (verb == "removexattr") return SetXattr{place(), line_.text()};
    if (verb == "watch") return Watch{place()};
    if (verb == "release") return Release{{number(), number()}};
    return std::nullopt;
  }

 private:
  uint32_t number() { return line_.number(); }
  std::optional<uint32_t> id() { return line_.maybe<uint32_t>(); }
  bool flag() { return number() != 0; }

  uint32_t mode() {
    const uint32_t type = number();
    return type | number();
  }

  std::optional<Time> time() {
    const std::optional<int64_t> value = line_.maybe<int64_t>();
    return value ? std::optional(Time{*value, *value}) : std::nullopt;
  }

  Place place() {
    const std::string handle = line_.text();
    return {static_cast<Handle>(strtoul(handle.c_str(), nullptr, 0)), line_.names(),
            handle.ends_with('=') ? std::optional(last_seen_) : std::nullopt};
  }

  Name name() {
    Name entry{place()};
    if (entry.directory.names.empty()) return entry;
    entry.name = std::move(entry.directory.names.back());
    entry.directory.names.pop_back();
    return entry;
  }

  Line& line_;
  Identity last_seen_;
};

}  // namespace

const Grammar kGoferGrammar{kForms, kKinds};

std::optional<Request> read_request(Line& line, Identity last_seen) {
  return Reader(line, last_seen).read();
}

}  // namespace cordon::fuzz
