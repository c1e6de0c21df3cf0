#include "netstack/packet/device.h"

#include "platform/base/host_io.h"

namespace cordon::packet {
namespace {

constexpr uint64_t kLargestBacklog = 1 << 20;

uint64_t cost_of(Bytes frame) { return 64 + frame.size(); }

}  // namespace

Result<void> Device::start(std::function<void()> on_ready) {
  watch_ = TRY(environment_.watch(socket_.get(), std::move(on_ready)));
  rearm();
  return {};
}

void Device::rearm() {
  if (!is_dead_) watch_->expect_input();
  if (has_backlog()) watch_->expect_room();
}

// ENETDOWN comes once when the interface goes down, and EINVAL in place of a frame whose offloads a
// virtio_net_hdr cannot describe. Any other failure would come again for ever.
Result<Bytes> Device::receive(MutableBytes buffer) {
  const Result<size_t> size = host::read(socket_.get(), buffer);
  if (size.value_or(0) != 0) return Bytes(buffer.first(*size));
  if (size.failed_with(ENETDOWN) || size.failed_with(EINVAL)) return Bytes();
  is_dead_ = !size.failed_with(EAGAIN);
  return Errno{EAGAIN};
}

bool Device::write(Bytes frame) { return !host::write(socket_.get(), frame).failed_with(EAGAIN); }

void Device::send(Bytes frame) {
  if (!has_backlog() && write(frame)) return;
  const uint64_t total = charge_.amount() + cost_of(frame);
  if (total > kLargestBacklog || !charge_.resize(total).ok()) return;
  backlog_.emplace_back(frame.begin(), frame.end());
  watch_->expect_room();
}

void Device::flush() {
  while (has_backlog() && write(backlog_.front())) {
    charge_.resize(charge_.amount() - cost_of(backlog_.front())).take();
    backlog_.pop_front();
  }
}

}  // namespace cordon::packet
