#include "netstack/gateway/server/tunnel.h"

#include <charconv>

#include <fmt/core.h>

#include "platform/base/arithmetic.h"

namespace cordon::gateway::server {
namespace {

constexpr Duration kAddressLifetime = Duration::seconds(30);
constexpr size_t kMaxAnswerSize = 16 * kKiB;

std::string request_for(std::string_view target, const Proxy& proxy) {
  std::string request = fmt::format("CONNECT {0} HTTP/1.1\r\nHost: {0}\r\n", target);
  if (!proxy.authorization.empty()) {
    request += fmt::format("Proxy-Authorization: {}\r\n", proxy.authorization);
  }
  return request + "\r\n";
}

bool is_complete(std::string_view header) {
  return header.ends_with("\n\r\n") || header.ends_with("\n\n");
}

// Nothing but the status matters: the answer to a CONNECT that succeeds has no body.
std::optional<unsigned> status_of(std::string_view header) {
  constexpr std::string_view kForm = "HTTP/1.x 200";
  if (!header.starts_with("HTTP/1.") || header.size() <= kForm.size()) return std::nullopt;
  const std::string_view digits = header.substr(kForm.size() - 3, 3);
  unsigned status = 0;
  if (header[kForm.find(' ')] != ' ' || header[kForm.size()] > ' ' ||
      std::from_chars(digits.begin(), digits.end(), status).ptr != digits.end()) {
    return std::nullopt;
  }
  return status;
}

}  // namespace

void ProxyFinder::find(const std::shared_ptr<NameService::Found>& found) {
  if (!addresses_.empty() && Loop::now() < expiry_) return (*found)(addresses_);
  std::erase_if(waiting_, [](const auto& waiter) { return waiter.expired(); });
  waiting_.push_back(found);
  if (std::exchange(is_looking_, true)) return;
  names_.look_up(proxy_.host, [this](auto addresses) { learn(std::move(addresses)); });
}

void ProxyFinder::learn(std::vector<net::IpAddress> addresses) {
  is_looking_ = false;
  addresses_ = std::move(addresses);
  expiry_ = Loop::now() + kAddressLifetime;
  for (const auto& waiter : std::exchange(waiting_, {})) {
    if (const auto found = waiter.lock()) (*found)(addresses_);
  }
}

Tunnel::Tunnel(Loop& loop, const Limits& limits, ProxyFinder& finder, Reporter& reporter,
               Connected connected)
    : finder_(finder),
      reporter_(reporter),
      connected_(std::move(connected)),
      found_(std::make_shared<NameService::Found>(std::bind_front(&Tunnel::on_found, this))),
      connector_(loop, limits, std::bind_front(&Tunnel::on_connected, this)),
      watch_(loop, [this](uint32_t /*events*/) { on_ready(); }),
      timer_(loop, [this] { fail({ETIMEDOUT}, "did not answer in time for " + target_); }) {
  timer_.set(limits.proxy);
}

void Tunnel::start(std::string target) {
  target_ = std::move(target);
  unsent_ = request_for(target_, finder_.proxy());
  finder_.find(found_);
}

void Tunnel::on_found(std::vector<net::IpAddress> addresses) {
  if (addresses.empty()) return fail({EHOSTUNREACH}, "has no address that the host can find");
  connector_.start(std::move(addresses), finder_.proxy().port);
}

void Tunnel::on_connected(Result<HostSocket> socket) {
  if (!socket.ok()) return fail(socket.error(), "cannot be reached: " + socket.error().text());
  socket_ = socket.take();
  on_ready();
}

void Tunnel::on_ready() {
  const Result<bool> is_answered = [&]() -> Result<bool> {
    if (unsent_.empty()) return read_header();
    TRY(write_request());
    return false;
  }();
  if (is_answered.failed_with(EMSGSIZE)) {
    return fail({ECONNREFUSED}, "gave too long an answer for " + target_);
  }
  if (!is_answered.ok()) return fail({ECONNREFUSED}, "hung up when asked for " + target_);
  if (*is_answered) judge_answer();
}

Result<void> Tunnel::write_request() {
  const Result<size_t> sent = socket_.send(text_bytes(unsent_));
  if (!sent.ok() && !sent.failed_with(EAGAIN)) return sent.error();
  unsent_.erase(0, sent.value_or(0));
  return watch_.set(socket_.fd(), unsent_.empty() ? EPOLLIN : EPOLLOUT);
}

// Whether `header_` is now complete.
Result<bool> Tunnel::read_header() {
  std::array<std::byte, kKiB> buffer{};
  const Result<Bytes> bytes = socket_.peek(buffer);
  if (bytes.failed_with(EAGAIN)) return false;
  if (!bytes.ok() || bytes->empty()) return Errno{ECONNRESET};
  size_t taken = 0;
  while (taken < bytes->size() && !is_complete(header_)) header_ += as_text(*bytes)[taken++];
  TRY(socket_.skip(bytes->first(taken)));
  answer_size_ += taken;
  if (answer_size_ > kMaxAnswerSize) return Errno{EMSGSIZE};
  return is_complete(header_);
}

// The proxy's own words are never shown, as they might quote the credentials.
void Tunnel::judge_answer() {
  const std::optional<unsigned> status = status_of(std::exchange(header_, {}));
  if (!status) return fail({ECONNREFUSED}, "does not answer in HTTP");
  if (*status / 100 == 1) return;
  if (*status / 100 == 2) {
    watch_.clear();
    return connected_(std::move(socket_));
  }
  if (*status == 407) {
    return fail({ECONNREFUSED}, finder_.proxy().authorization.empty()
                                    ? "wants credentials (status 407); give them in HTTPS_PROXY"
                                    : "did not accept the credentials in HTTPS_PROXY (status 407)");
  }
  fail({ECONNREFUSED}, fmt::format("would not connect to {} (status {})", target_, *status));
}

void Tunnel::fail(Errno error, std::string_view what) {
  const Proxy& proxy = finder_.proxy();
  const std::optional<net::IpAddress> address = net::IpAddress::parse(proxy.host);
  reporter_.trouble(fmt::format("the proxy {} {}",
                                address ? net::TransportAddress{*address, proxy.port}.text()
                                        : fmt::format("{}:{}", proxy.host, proxy.port),
                                what));
  connected_(error);
}

}  // namespace cordon::gateway::server
