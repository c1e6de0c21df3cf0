// A nameserver on loopback, which runs when the test lets it.
#pragma once

#include <netinet/in.h>
#include <poll.h>
#include <sys/socket.h>

#include <map>
#include <set>
#include <vector>

#include "platform/base/check.h"
#include "platform/base/unique_fd.h"
#include "tests/unit/net/names_wire.h"

namespace cordon::gateway::dns_wire {

class MockNameserver {
 public:
  MockNameserver() {
    // The host picks a port for UDP, which for TCP may be taken.
    for (int tries = 0; !bind_both(); ++tries) CHECK(tries < 100);
  }

  [[nodiscard]] uint16_t port() const { return port_; }
  void stop() { datagrams_ = {}, listener_ = {}; }

  void add(const std::string& owner, int type, const std::string& data) {
    zone_[owner][type].push_back(data);
  }
  void add_address(const std::string& owner, const std::string& address) {
    add(owner, ip(address).is_v4() ? kA : kAaaa, address_data(address));
  }

  // Serves what comes until `other` is readable, which it returns, or it has served something.
  bool wait(int other, int milliseconds) {
    std::array<pollfd, 4> fds{{{other, POLLIN},
                               {datagrams_.get(), POLLIN},
                               {listener_.get(), POLLIN},
                               {stream_.get(), POLLIN}}};
    CHECK(poll(fds.data(), fds.size(), milliseconds) >= 0);
    if (fds[1].revents != 0) serve_datagrams();
    if (fds[3].revents != 0) serve_stream();
    if (fds[2].revents != 0)
      stream_.reset(accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC));
    return fds[0].revents != 0;
  }

  std::set<std::string> names_asked;
  std::vector<std::string> queries;
  std::set<int> ignored_types;
  std::set<std::string> failing_names;

 private:
  bool bind_both() {
    sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    auto* const generic = reinterpret_cast<sockaddr*>(&address);
    socklen_t size = sizeof(address);
    datagrams_.reset(socket(AF_INET, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
    listener_.reset(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
    CHECK(bind(datagrams_.get(), generic, size) == 0);
    CHECK(getsockname(datagrams_.get(), generic, &size) == 0);
    port_ = ntohs(address.sin_port);
    return bind(listener_.get(), generic, size) == 0 && listen(listener_.get(), 4) == 0;
  }

  void serve_datagrams() {
    for (std::array<char, 512> buffer{};;) {
      sockaddr from{};
      socklen_t from_size = sizeof(from);
      const ssize_t size =
          recvfrom(datagrams_.get(), buffer.data(), buffer.size(), 0, &from, &from_size);
      if (size < 0) return;
      const std::string reply = reply_to({buffer.data(), static_cast<size_t>(size)}, 512);
      if (!reply.empty()) sendto(datagrams_.get(), reply.data(), reply.size(), 0, &from, from_size);
    }
  }

  void serve_stream() {
    std::string message(2, '\0');
    if (recv(stream_.get(), message.data(), 2, MSG_WAITALL) != 2) return stream_.reset();
    message.resize(u16_at(message, 0));
    CHECK(recv(stream_.get(), message.data(), message.size(), MSG_WAITALL) > 0);
    std::string reply = reply_to(message, 65535);
    reply.insert(0, u16(reply.size()));
    send(stream_.get(), reply.data(), reply.size(), MSG_NOSIGNAL);
  }

  std::string reply_to(const std::string& message, size_t limit) {
    std::string owner;
    size_t at = 12;
    for (; message.at(at) != 0; at += 1 + message[at]) {
      owner += (owner.empty() ? "" : ".") + message.substr(at + 1, message[at]);
    }
    const int type = u16_at(message, at + 1);
    names_asked.insert(owner);
    queries.push_back(message);
    if (ignored_types.contains(type)) return {};

    const auto reply = [&](int flags, size_t count, const std::string& records) {
      return header(0x8180 | flags, 1, count).replace(0, 2, message, 0, 2) +
             message.substr(12, at + 5 - 12) + records;
    };
    if (failing_names.contains(owner)) return reply(kServerFailure, 0, "");
    if (!zone_.contains(owner)) return reply(kNoSuchName, 0, "");
    std::string records;
    for (const std::string& data : zone_[owner][type])
      records += record(kQuestionsName, type, data);
    const std::string whole = reply(kNoError, zone_[owner][type].size(), records);
    return whole.size() <= limit ? whole : reply(0x0200, 0, "");
  }

  UniqueFd datagrams_;
  UniqueFd listener_;
  UniqueFd stream_;
  uint16_t port_ = 0;
  std::map<std::string, std::map<int, std::vector<std::string>>> zone_;
};

}  // namespace cordon::gateway::dns_wire
