#pragma once

#include "platform/base/channel.h"
#include "tools/fuzz/machine/descriptors.h"

namespace cordon::fuzz {

// Stands in for the process at the other end of a channel. It handles each message as it is sent.
class Responder {
 public:
  using Handler = std::function<void(const Channel& channel, Bytes message)>;

  explicit Responder(Handler handler) {
    std::tie(own_, other_) = Channel::create_pair().take();
    Description& end = Descriptors::current().at(own_.fd());
    end.on_packet = [this, &end, handler = std::move(handler)] {
      // A packet starts with how many bytes of its message are still to come.
      if (load<uint32_t>(end.received.back().bytes) == 0U)
        handler(own_, own_.receive().take().bytes);
    };
  }
  Responder(const Responder&) = delete;
  Responder& operator=(const Responder&) = delete;

  [[nodiscard]] const Channel& channel() const { return own_; }
  Channel take_other_end() { return std::move(other_); }

 private:
  Channel own_;
  Channel other_;
};

}  // namespace cordon::fuzz
