#include "netstack/gateway/link/datagram_flow.h"

namespace cordon::gateway {
namespace {

// Flows that fall idle within this time of each other go in one wake-up.
constexpr Duration kTimerSlack = Duration::seconds(10);

uint64_t cost_of(const net::Datagram& datagram) { return 128 + datagram.payload.size(); }

}  // namespace

DatagramTable::DatagramTable(net::Environment& environment)
    : environment_(environment), timer_(environment.create_timer([this] { expire(); })) {}

std::shared_ptr<DatagramFlow> DatagramTable::find(const Conversation& conversation) const {
  const auto found = places_.find(conversation);
  return found != places_.end() ? found->second->flow : nullptr;
}

const DatagramFlow* DatagramTable::find_any(const net::TransportAddress& remote) const {
  const auto found = places_.lower_bound({.remote = remote});
  if (found == places_.end() || found->first.remote != remote) return nullptr;
  return found->second->flow.get();
}

void DatagramTable::evict() {
  if (uses_.empty()) return;
  const std::shared_ptr<DatagramFlow> oldest = uses_.front().flow;
  oldest->close();
}

DatagramTable::Place DatagramTable::add(std::shared_ptr<DatagramFlow> flow) {
  const auto place = uses_.insert(uses_.end(), {std::move(flow), environment_.now()});
  CHECK(places_.emplace(place->flow->parties().conversation, place).second);
  if (uses_.size() == 1) schedule();
  return place;
}

// The timer is left to ring early, which is cheaper than moving it for each datagram.
void DatagramTable::touch(Place place) {
  place->time = environment_.now();
  uses_.splice(uses_.end(), uses_, place);
}

void DatagramTable::remove(Place place) {
  places_.erase(place->flow->parties().conversation);
  uses_.erase(place);
  if (uses_.empty()) schedule();
}

void DatagramTable::expire() {
  const Duration now = environment_.now();
  while (!uses_.empty() && uses_.front().time + kIdleLife <= now) evict();
  schedule();
}

void DatagramTable::schedule() {
  timer_->set(uses_.empty() ? Duration::forever() : uses_.front().time + kIdleLife + kTimerSlack);
}

std::shared_ptr<DatagramFlow> DatagramFlow::create(FlowOwner& owner, FlowId id, Charge charge,
                                                   DatagramTable& table, const Parties& parties) {
  auto flow = std::make_shared<DatagramFlow>(owner, id, std::move(charge), table, parties);
  flow->place_ = table.add(flow);
  return flow;
}

DatagramFlow::DatagramFlow(FlowOwner& owner, FlowId id, Charge charge, DatagramTable& table,
                           const Parties& parties)
    : Flow(owner, id, std::move(charge)),
      table_(table),
      parties_(parties),
      queued_(owner.environment().memory()) {}

Result<void> DatagramFlow::send(net::Datagram& datagram) {
  if (is_frozen()) return {};
  table_.touch(place_);
  if (!is_opening() && queue_.empty()) {
    Result<void> sent = socket().send(Frame::kData, datagram.payload);
    if (!sent.failed_with(EAGAIN)) return sent;
    watch().expect_room();
  }
  const uint64_t total = queued_.amount() + cost_of(datagram);
  if (queue_.size() < kMaxQueued && total <= kMaxQueuedBytes && queued_.resize(total).ok()) {
    queue_.push_back(std::move(datagram));
  }
  return {};
}

void DatagramFlow::serve() {
  const Result<void> input = relay_input();
  if (has_ended()) return;  // An observer of what it delivered has caused that.
  if (!input.ok() || !flush().ok()) return close();
  watch().expect_input();
}

Result<void> DatagramFlow::relay_input() {
  const auto& [remote, protocol, guest] = parties_.conversation;
  for (int count = 0; count < kFramesPerTurn && !has_ended(); ++count) {
    const auto received = socket().receive(owner().inbox());
    if (received.failed_with(EAGAIN)) break;
    if (!received.ok()) return received.error();
    table_.touch(place_);
    if (received->frame == Frame::kData) {
      owner().door().deliver(protocol, {remote, guest}, received->body);
      continue;
    }
    const std::optional<int32_t> code = load<int32_t>(received->body);
    if (received->frame != Frame::kError || !code) return Errno{EBADMSG};
    report(checked_error(*code), {{guest, remote}});
  }
  return {};
}

Result<void> DatagramFlow::flush() {
  size_t count = 0;
  for (; !queue_.empty(); ++count) {
    Result<void> sent = socket().send(Frame::kData, queue_.front().payload);
    if (sent.failed_with(EAGAIN)) {
      watch().expect_room();
      break;
    }
    TRY(sent);
    queued_.resize(queued_.amount() - cost_of(queue_.front())).take();
    queue_.pop_front();
  }
  owner().note_sent(*this, count);
  return {};
}

void DatagramFlow::fail(Errno error) {
  if (has_ended()) return;
  close();
  const Conversation& conversation = parties_.conversation;
  if (queue_.empty()) report(error, {{conversation.guest, conversation.remote}});
  for (net::Datagram& datagram : queue_) report(error, std::move(datagram));
}

void DatagramFlow::close() {
  table_.remove(place_);
  end();
}

void DatagramFlow::report(Errno error, net::Datagram datagram) const {
  owner().door().report(parties_.conversation.protocol, {error, std::move(datagram)});
}

}  // namespace cordon::gateway
