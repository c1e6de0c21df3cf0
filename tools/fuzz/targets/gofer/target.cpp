// A fallen sentry talks to the real gofer::Server, which serves the exports of world.cpp. The
// server has none of its jail but the scratch directory, so only its own checks protect the rest.
//
// An input is a script (common/script/script.h). Its lines are the requests of requests.cpp, and:
//
//   garble OFFSET BYTES           overwrites a part of the next request
//   message BYTES FDS             sends these bytes as a message, with so many descriptors
//   packet REMAINING BYTES FDS    sends one packet of the channel's framing; "-" omits its head
//   audit                         anywhere in the script: the launcher hears of every write
//   ask ANSWER                    the user is asked, and from here on says 0 for no or 1 for yes
//
// Checked:
//   - Nothing outside the exports, read-only, hidden or protected changes. No name is made that
//     would be hidden or protected, and no device, set-id file or git directory.
//   - No reply tells of a file that is hidden or outside.
//   - A descriptor comes only with a file that was opened or made. It is that regular file, and is
//     writable only if that was asked for and the file may change.
//   - Each request gets one answer, and only a broken one ends the conversation.
//   - An audit hears of each change.
//   - The server holds a descriptor only for each pin, and none once it has gone.

#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <linux/capability.h>

#include <algorithm>
#include <set>

#include "gofer/server/server.h"
#include "platform/base/host_io.h"
#include "tools/fuzz/targets/gofer/requests.h"
#include "tools/fuzz/targets/gofer/world.h"

namespace cordon::fuzz {
namespace {

using namespace gofer;

constexpr size_t kMaxLines = 48;
constexpr size_t kMaxPins = 4;
constexpr uint64_t kCapabilitiesOfGofer =
    1U << CAP_DAC_OVERRIDE | 1U << CAP_FOWNER | 1U << CAP_CHOWN | 1U << CAP_FSETID;

template <class T, class... Ts>
constexpr bool kIsAnyOf = (std::is_same_v<T, Ts> || ...);

// Neither end ever waits. So one thread plays both, and `serve` returns when it has caught up.
std::pair<Channel, Channel> impatient_pair() {
  auto ends = Channel::create_pair().take();
  CHECK(ends.first.limit_patience(0).ok() && ends.second.limit_patience(0).ok());
  return ends;
}

class Conversation {
 public:
  Conversation(const Scratch& scratch, World& world, bool is_audited, bool asks)
      : scratch_(scratch), world_(world), is_audited_(is_audited) {
    std::tie(sentry_, gofer_) = impatient_pair();
    auto [launcher, notices] = impatient_pair();
    launcher_ = std::move(launcher);
    notices_ = std::make_shared<Channel>(std::move(notices));
    server_.emplace(
        Server::Resources{.trees = world.open_exports(),
                          .reopener = Reopener(UniqueFd(dup(scratch.own_descriptors))),
                          .max_pins = kMaxPins,
                          .guard = {notices_, is_audited, asks},
                          .watching = {host::create_packet_pair(SOCK_NONBLOCK).take()}});
    idle_descriptors_ = scratch.count_descriptors();
  }

  // False once the gofer has hung up.
  bool follow(Line& line) {
    if (line.verb() == "ask") {
      says_yes_ = line.number() != 0;
    } else if (line.verb() == "garble") {
      garbled_at_ = line.number();
      garbage_ = line.text();
    } else if (line.verb() == "message") {
      const std::string bytes = line.text();
      return send(text_bytes(bytes), descriptors(line));
    } else if (line.verb() == "packet") {
      return send_packet(line);
    } else if (const std::optional<Request> request = read_request(line, last_seen_)) {
      std::string bytes(as_text(wire::encode(*request)));
      bytes.replace(garbled_at_ % bytes.size(), garbage_.size(), garbage_);
      garbage_.clear();
      return send(text_bytes(bytes), {});
    }
    return true;
  }

  void check_descriptors() const {
    CHECK(scratch_.count_descriptors() <= idle_descriptors_ + pins_.size());
  }

 private:
  std::vector<int> descriptors(Line& line) const {
    std::vector<int> fds(line.number() % (Channel::kMaxDescriptors + 1), scratch_.own_descriptors);
    return fds;
  }

  bool send(Bytes bytes, const std::vector<int>& fds) {
    // More than the socket holds.
    if (!sentry_.send(bytes, fds).ok()) return false;
    const Result<Request> request = wire::decode<Request>(bytes);
    const bool is_sound = request.ok() && fds.empty();
    if (is_sound && std::holds_alternative<Watch>(*request)) return end_with_watch();
    CHECK(let_gofer_work().failed_with(is_sound ? ETIMEDOUT : EBADMSG));
    if (is_sound) {
      CHECK(as_text(wire::encode(*request)) == as_text(bytes));
      std::visit([&](const auto& sent) { this->take_answer(sent); }, *request);
    }
    CHECK(sentry_.receive().failed_with(ETIMEDOUT));
    return is_sound;
  }

  // A server that watches would wait for the host's changes, so it is told that no more will come.
  bool end_with_watch() {
    CHECK(shutdown(sentry_.fd(), SHUT_WR) == 0 && let_gofer_work().ok());
    const Channel::Message message = sentry_.receive().take();
    const auto answer = wire::decode<Answer<Watch::Reply>>(message.bytes).take();
    CHECK(message.fds.size() == (std::holds_alternative<Watch::Reply>(answer) ? 1 : 0));
    for (const UniqueFd& fd : message.fds) CHECK(S_ISSOCK(host::status(fd.get()).take().st_mode));
    ++idle_descriptors_;  // For inotify.
    return false;
  }

  bool send_packet(Line& line) {
    const std::optional<uint32_t> remaining = line.maybe<uint32_t>();
    const std::string packet =
        std::string(remaining ? as_text(bytes_of(*remaining)) : "") + line.text();
    const std::vector<int> fds = descriptors(line);
    const bool is_last = load<uint32_t>(text_bytes(packet)) == 0U;
    const Bytes payload = text_bytes(packet).subspan(is_last ? sizeof(uint32_t) : 0);
    if (is_last && wire::decode<Request>(payload).ok()) return send(payload, fds);
    CHECK(host::send_packet(sentry_.fd(), {}, text_bytes(packet), fds).ok());
    const Result<void> state = let_gofer_work();
    // It has taken the packet for the end, or waits for the rest, or has refused it.
    CHECK(state.ok() || state.failed_with(ETIMEDOUT) || state.failed_with(EBADMSG));
    CHECK(sentry_.receive().failed_with(ETIMEDOUT));
    return false;
  }

  Result<void> let_gofer_work() {
    // Any further question of the same request meets silence, which is a no.
    constexpr int kAnswers = 3;
    for (int i = 0; says_yes_ && i < kAnswers; ++i) CHECK(launcher_.send(wire::encode(true)).ok());
    const Result<void> state = server_->serve(gofer_);
    while (says_yes_ && notices_->receive().ok()) continue;

    has_heard_of_change_ = false;
    for (auto message = launcher_.receive(); message.ok(); message = launcher_.receive()) {
      const Notice notice = wire::decode<Notice>(message->bytes).take();
      CHECK(notice.path.size() <= Notice::kMaxPath &&
            notice.destination.size() <= Notice::kMaxPath);
      CHECK(!notice.is_question || notice.kind != Notice::Kind::kHidden);
      if (notice.is_question && says_yes_) world_.lift_protection();
      has_heard_of_change_ |= notice.kind == Notice::Kind::kDone;
    }
    CHECK(sentry_.receive().take().fds.empty());  // The greeting.
    return state;
  }

  void take_answer(const Release& request) {
    for (const Handle pin : request.pins) pins_.erase(pin);
  }

  template <class R>
  void take_answer(const R& request) {
    using Reply = typename R::Reply;
    const Channel::Message message = sentry_.receive().take();
    const auto answer = wire::decode<Answer<Reply>>(message.bytes).take();
    const Reply* reply = std::get_if<Reply>(&answer);
    if (reply == nullptr) {
      CHECK(std::get<int32_t>(answer) > 0 && message.fds.empty());
      return;
    }
    inspect(*reply);
    bool changes = kIsAnyOf<R, SetStatus, SetXattr, Create, Link, Remove, Rename>;
    if constexpr (kIsAnyOf<R, Open, Create>) {
      if constexpr (kIsAnyOf<R, Open>) changes = request.write;
      const bool is_regular = reply->status.type() == S_IFREG;
      CHECK(message.fds.size() == (is_regular ? 1 : 0));
      if (is_regular) use(message.fds[0].get(), reply->status, changes, kIsAnyOf<R, Create>);
    } else if constexpr (kIsAnyOf<R, OpenSeveral>) {
      CHECK(message.fds.size() == reply->size());
      for (size_t index = 0; index < reply->size(); ++index) {
        use(message.fds[index].get(), (*reply)[index], false, false);
      }
    } else {
      CHECK(message.fds.empty());
    }
    CHECK(!changes || !is_audited_ || has_heard_of_change_);
  }

  void use(int fd, const Status& claimed, bool is_for_writing, bool is_new) const {
    const struct stat file = host::status(fd).take();
    const Identity identity{file.st_dev, file.st_ino};
    CHECK(S_ISREG(file.st_mode) && identity == claimed.identity);
    CHECK((fcntl(fd, F_GETFL) & (O_ACCMODE | O_PATH)) == (is_for_writing ? O_RDWR : O_RDONLY));
    if (!is_for_writing) return;
    CHECK(world_.may_change(identity));
    const bool has_privilege = (file.st_mode & S_ISUID) != 0 ||
                               (file.st_mode & (S_ISGID | S_IXGRP)) == (S_ISGID | S_IXGRP);
    CHECK(is_new || !has_privilege);
    CHECK(host::write_at(fd, text_bytes("!"), 0).ok());
  }

  void inspect(Identity file) {
    CHECK(world_.care_of(file) != World::Care::kSecret);
    last_seen_ = file;
  }
  void inspect(const Status& file) { inspect(file.identity); }
  void inspect(const Held& held) {
    inspect(held.status);
    if (held.pin) CHECK(pins_.insert(*held.pin).second && pins_.size() <= kMaxPins);
  }
  void inspect(const std::vector<Status>& files) {
    for (const Status& file : files) inspect(file);
  }
  void inspect(const Walk::Reply& reply) { inspect(reply.files); }
  void inspect(const List::Reply& reply) {
    for (const Entry& entry : reply.entries) {
      inspect(entry.identity);
      if (entry.status) inspect(*entry.status);
    }
  }
  void inspect(const Rename::Reply& reply) {
    if (reply.displaced) inspect(*reply.displaced);
    inspect(reply.moved);
  }
  void inspect(const GetUsage::Reply& /*reply*/) {}
  void inspect(const Done& /*reply*/) {}
  void inspect(const GetXattr::Reply& /*value*/) {}
  void inspect(const ListXattrs::Reply& names) {
    for (const std::string& name : names) CHECK(name.starts_with(kXattrPrefix));
  }
  void inspect(Watch::Reply /*handle*/) {}

  const Scratch& scratch_;
  World& world_;
  const bool is_audited_;
  // Each is that party's end of a channel.
  Channel sentry_;
  Channel gofer_;
  Channel launcher_;
  std::shared_ptr<Channel> notices_;
  std::optional<Server> server_;
  size_t idle_descriptors_ = 0;
  std::set<Handle> pins_;
  Identity last_seen_;
  bool says_yes_ = false;
  bool has_heard_of_change_ = false;
  size_t garbled_at_ = 0;
  std::string garbage_;
};

void play(const Scratch& scratch, std::vector<Line> script) {
  const auto has = [&](std::string_view verb) {
    return std::ranges::count(script, verb, &Line::verb) != 0;
  };
  World world(scratch);
  Conversation conversation(scratch, world, has("audit"), has("ask"));
  for (Line& line : script) {
    if (!conversation.follow(line)) break;
  }
  conversation.check_descriptors();
  world.check();
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  run_confined(kCapabilitiesOfGofer, [&](const Scratch& scratch) {
    play(scratch, read_script({data, size}, kMaxLines));
  });
  return 0;
}

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t room, unsigned seed) {
  return mutate_script(kGoferGrammar, data, size, room, seed);
}

}  // namespace cordon::fuzz
