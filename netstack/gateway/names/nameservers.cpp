#include "netstack/gateway/names/nameservers.h"

#include <ares.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/timerfd.h>
#include <sys/uio.h>
#include <unistd.h>

#include <deque>
#include <list>

#include <fmt/format.h>

#include "platform/base/unique_fd.h"

namespace cordon::gateway {
namespace {

constexpr int kInternetClass = 1;
constexpr int kEdnsSize = 1232;  // Crosses any path without being fragmented.

ares_ssize_t send_parts(int fd, const iovec* parts, int count, void* /*data*/) {
  const msghdr message{.msg_iov = const_cast<iovec*>(parts),
                       .msg_iovlen = static_cast<size_t>(count)};
  const ssize_t sent = sendmsg(fd, &message, MSG_NOSIGNAL);
  // That error was for an earlier datagram, whose question would be left to time out. Sending again
  // provokes another, which c-ares reads, and takes as the answer to all of them.
  return sent < 0 && errno == ECONNREFUSED ? sendmsg(fd, &message, MSG_NOSIGNAL) : sent;
}

// With these, every version of c-ares makes the same few host calls, and none raises SIGPIPE.
constexpr ares_socket_functions kSocketFunctions{
    .asocket =
        [](int family, int type, int /*protocol*/, void* /*data*/) {
          return socket(family, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
        },
    .aclose = [](int fd, void* /*data*/) { return close(fd); },
    .aconnect = [](int fd, const sockaddr* to, ares_socklen_t size,
                   void* /*data*/) { return connect(fd, to, size); },
    .arecvfrom = [](int fd, void* into, size_t size, int flags, sockaddr* from,
                    ares_socklen_t* from_size,
                    void* /*data*/) { return recvfrom(fd, into, size, flags, from, from_size); },
    .asendv = send_parts,
};

class AresNameservers final : public Nameservers {
 public:
  ~AresNameservers() override {
    if (channel_ != nullptr) ares_destroy(channel_);
  }

  Result<void> create_descriptors();
  // Returns a status of c-ares's.
  int create_channel(const HostSettings& settings);

  [[nodiscard]] int fd() const override { return poller_.get(); }
  void process() override;
  void ask(const std::string& name, dns::Type type, Deadline deadline, Done done) override;

 private:
  using Key = std::pair<std::string, dns::Type>;
  struct Waiter {
    Deadline deadline;
    Done done;
  };
  struct Question {
    AresNameservers* owner;
    Key key;
    std::list<Waiter> waiters;
  };
  struct Delivery {
    std::list<Waiter> waiters;
    Result<dns::Answer> result;
  };

  static void on_socket(void* self, int fd, int readable, int writable);
  static void on_reply(void* question, int status, int timeouts, unsigned char* reply, int size);
  void expire_waiters();
  void deliver();
  void set_timer();

  UniqueFd poller_;
  UniqueFd timer_;
  ares_channel channel_ = nullptr;
  std::map<Key, Question> questions_;
  size_t waiters_ = 0;
  // Callbacks wait here until c-ares has returned, so that none of them enters it again.
  std::deque<Delivery> deliveries_;
  bool is_delivering_ = false;
};

Result<void> AresNameservers::create_descriptors() {
  poller_.reset(epoll_create1(EPOLL_CLOEXEC));
  if (!poller_.valid()) return Errno::last();
  timer_.reset(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK));
  if (!timer_.valid()) return Errno::last();
  epoll_event event{.events = EPOLLIN, .data = {.fd = timer_.get()}};
  if (epoll_ctl(poller_.get(), EPOLL_CTL_ADD, timer_.get(), &event) != 0) return Errno::last();
  return {};
}

// c-ares is told everything, since its versions differ in how much of resolv.conf they understand.
int AresNameservers::create_channel(const HostSettings& settings) {
  std::string no_file = "/dev/null";
  std::string only_dns = "b";
  ares_options options{};
  options.flags = ARES_FLAG_EDNS | (settings.uses_tcp ? ARES_FLAG_USEVC : 0);
  options.ednspsz = kEdnsSize;
  options.timeout = settings.timeout_seconds * 1000;
  options.tries = settings.attempts;
  options.resolvconf_path = no_file.data();
  options.lookups = only_dns.data();  // Or it would read nsswitch.conf and its like.
  options.sock_state_cb = on_socket;
  options.sock_state_cb_data = this;
  int given = ARES_OPT_FLAGS | ARES_OPT_EDNSPSZ | ARES_OPT_TIMEOUTMS | ARES_OPT_TRIES |
              ARES_OPT_RESOLVCONF | ARES_OPT_LOOKUPS | ARES_OPT_SOCK_STATE_CB |
              (settings.rotates ? ARES_OPT_ROTATE : ARES_OPT_NOROTATE);
#ifdef ARES_OPT_QUERY_CACHE
  // A lifetime of zero turns off a cache that has no limit on its size.
  given |= ARES_OPT_QUERY_CACHE;
#endif
  if (const int status = ares_init_options(&channel_, &options, given)) return status;

  std::string servers;
  for (const auto& [address, zone] : settings.nameservers) {
    if (!servers.empty()) servers += ',';
    servers += net::TransportAddress{address, settings.nameserver_port}.text();
    if (!zone.empty()) servers += '%' + zone;
  }
  // First, since c-ares may need its own socket functions to find a zone's interface.
  if (const int status = ares_set_servers_ports_csv(channel_, servers.c_str())) return status;
  ares_set_socket_functions(channel_, &kSocketFunctions, nullptr);
  return ARES_SUCCESS;
}

// If the host has no room to watch a socket, its questions time out.
void AresNameservers::on_socket(void* self, int fd, int readable, int writable) {
  const int poller = static_cast<AresNameservers*>(self)->poller_.get();
  epoll_event event{.events = (readable != 0 ? EPOLLIN : 0U) | (writable != 0 ? EPOLLOUT : 0U),
                    .data = {.fd = fd}};
  if (event.events == 0) {
    epoll_ctl(poller, EPOLL_CTL_DEL, fd, nullptr);
  } else if (epoll_ctl(poller, EPOLL_CTL_MOD, fd, &event) != 0) {
    epoll_ctl(poller, EPOLL_CTL_ADD, fd, &event);
  }
}

void AresNameservers::on_reply(void* question, int status, int /*timeouts*/, unsigned char* reply,
                               int size) {
  auto& [self, key, waiters] = *static_cast<Question*>(question);
  Result<dns::Answer> result = dns::Answer{dns::Code::kServerFailure};
  if (reply != nullptr) {
    result = dns::parse_reply(std::as_bytes(std::span(reply, static_cast<size_t>(size))));
  } else if (status == ARES_ENOTFOUND) {  // c-ares keeps .onion to itself.
    result = dns::Answer{dns::Code::kNoSuchName};
  } else if (status == ARES_ETIMEOUT) {
    result = Errno{ETIMEDOUT};
  }
  self->deliveries_.push_back({std::move(waiters), std::move(result)});
  self->questions_.erase(self->questions_.find(key));
}

void AresNameservers::ask(const std::string& name, dns::Type type, Deadline deadline, Done done) {
  const Key key{name, type};
  const bool is_new = !questions_.contains(key);
  if (waiters_ == kMaxWaiters || (is_new && questions_.size() == kMaxQuestions)) {
    return done(Errno{EBUSY});
  }
  Question& question = questions_.try_emplace(key, Question{this, key}).first->second;
  question.waiters.push_back({deadline, std::move(done)});
  ++waiters_;
  if (is_new) {
    ares_query(channel_, name.c_str(), kInternetClass, static_cast<int>(type), on_reply, &question);
  }
  deliver();
}

void AresNameservers::process() {
  std::array<epoll_event, 16> events{};
  const int count = epoll_wait(poller_.get(), events.data(), events.size(), 0);
  for (const epoll_event& event :
       std::span(events).first(static_cast<size_t>(std::max(count, 0)))) {
    const int fd = event.data.fd;
    if (fd == timer_.get()) continue;
    ares_process_fd(channel_, (event.events & ~EPOLLOUT) != 0 ? fd : ARES_SOCKET_BAD,
                    (event.events & EPOLLOUT) != 0 ? fd : ARES_SOCKET_BAD);
  }
  ares_process_fd(channel_, ARES_SOCKET_BAD, ARES_SOCKET_BAD);  // For its time-outs.
  expire_waiters();
  deliver();
}

// Their questions run on, since c-ares cannot cancel just one.
void AresNameservers::expire_waiters() {
  const Deadline now = Clock::now();
  std::list<Waiter> late;
  for (auto& [key, question] : questions_) {
    for (auto next = question.waiters.begin(); next != question.waiters.end();) {
      const auto waiter = next++;
      if (waiter->deadline <= now) late.splice(late.end(), question.waiters, waiter);
    }
  }
  deliveries_.push_back({std::move(late), Errno{ETIMEDOUT}});
}

void AresNameservers::deliver() {
  if (std::exchange(is_delivering_, true)) return;
  for (; !deliveries_.empty(); deliveries_.pop_front()) {
    const Delivery& delivery = deliveries_.front();
    waiters_ -= delivery.waiters.size();
    for (const Waiter& waiter : delivery.waiters) waiter.done(delivery.result);
  }
  is_delivering_ = false;
  set_timer();
}

// Setting it also clears its readiness.
void AresNameservers::set_timer() {
  using std::chrono::microseconds, std::chrono::nanoseconds, std::chrono::seconds;
  itimerspec setting{};
  if (timeval left{}; ares_timeout(channel_, nullptr, &left) != nullptr) {
    const Deadline now = Clock::now();
    Deadline next = now + seconds(left.tv_sec) + microseconds(left.tv_usec);
    for (const auto& [key, question] : questions_) {
      for (const Waiter& waiter : question.waiters) next = std::min(next, waiter.deadline);
    }
    // Zero would stop it, and c-ares may round what is left down to a millisecond.
    const nanoseconds wait = std::max<nanoseconds>(next - now, microseconds(1000));
    setting.it_value = {wait / seconds(1), (wait % seconds(1)).count()};
  }
  CHECK(timerfd_settime(timer_.get(), 0, &setting, nullptr) == 0);
}

}  // namespace

bool Nameservers::takes_zones() { return ARES_VERSION >= 0x011800; }  // 1.24

Outcome<std::unique_ptr<Nameservers>> Nameservers::create(const HostSettings& settings) {
  auto nameservers = std::make_unique<AresNameservers>();
  TRY(nameservers->create_descriptors().context("cannot start the resolver"));
  if (const int status = nameservers->create_channel(settings)) {
    return Failure{fmt::format("cannot start the resolver: {}", ares_strerror(status))};
  }
  return nameservers;
}

}  // namespace cordon::gateway
