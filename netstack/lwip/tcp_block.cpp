#include "netstack/lwip/tcp_block.h"

#include <lwip/priv/tcp_priv.h>

#include <algorithm>

#include "netstack/lwip/convert.h"

namespace cordon::net {
namespace {

static_assert(TcpBlock::kLargestWindow == TCP_WND);

// The end of a window, which data never fills. With a window of 0, lwIP drops a FIN, and answers an
// ACK with an ACK, which between two such ends would go on for ever. Scaling rounds a window down.
constexpr uint32_t kWindowReserve = 2 << TCP_RCV_SCALE;
// tcp_write takes a 16-bit size. This is a whole number of segments.
constexpr size_t kLargestWrite = size_t{4} * TCP_MSS;

}  // namespace

// Puts the block in lwIP's list for the length of a call.
class TcpBlock::Stage {
 public:
  explicit Stage(TcpBlock& block) : block_(block) {
    block.engine_.select();
    block.engine_.mute(block.is_muted_);
    tcp_active_pcbs = block.pcb_;
  }
  Stage(const Stage&) = delete;
  Stage& operator=(const Stage&) = delete;
  ~Stage() {
    if (tcp_tw_pcbs != nullptr) tcp_abort(std::exchange(block_.pcb_, nullptr));
    tcp_active_pcbs = nullptr;
    block_.engine_.mute(false);
  }

 private:
  TcpBlock& block_;
};

struct TcpBlock::Callbacks {
  static TcpBlock& block(void* argument) { return *static_cast<TcpBlock*>(argument); }

  // lwIP has just widened the window to the largest, and has not announced that yet.
  static err_t connected(void* argument, tcp_pcb* pcb, err_t /*error*/) {
    pcb->rcv_wnd = pcb->rcv_ann_wnd = kSmallestWindow;
    pcb->rcv_ann_right_edge = pcb->rcv_nxt + kSmallestWindow;
    block(argument).news_.connected = true;
    return ERR_OK;
  }

  static err_t received(void* argument, tcp_pcb* /*pcb*/, pbuf* chain, err_t /*error*/) {
    TcpBlock& self = block(argument);
    if (chain == nullptr) {
      self.news_.ended = true;
      return ERR_OK;
    }
    for (const pbuf* link = chain; link != nullptr; link = link->next) {
      self.received_.take_over(bytes_in(*link));
    }
    self.bytes_received_ += chain->tot_len;
    self.news_.data = true;
    pbuf_free(chain);
    return ERR_OK;
  }

  // lwIP frees the block. It also comes here after the last ACK of an orderly end.
  static void closed(void* argument, err_t error) {
    block(argument).pcb_ = nullptr;
    block(argument).news_.reset = error != ERR_CLSD;
  }
};

void TcpBlock::adopt(tcp_pcb* pcb) {
  CHECK(pcb != nullptr && pcb_ == nullptr);
  pcb_ = pcb;
  bytes_sent_ = bytes_received_ = 0;
  tcp_arg(pcb, this);
  tcp_recv(pcb, Callbacks::received);
  tcp_err(pcb, Callbacks::closed);
  // Every segment is acknowledged at once, so Nagle's rule could only split the work.
  tcp_nagle_disable(pcb);
}

void TcpBlock::connect(const Envelope& envelope) {
  is_muted_ = false;
  dial(envelope);
}

void TcpBlock::dial(const Envelope& envelope) {
  const Stage stage(*this);
  adopt(tcp_new());
  pcb_->local_ip = to_lwip(envelope.source.ip);
  pcb_->local_port = envelope.source.port;
  pcb_->ttl = envelope.hop_limit;
  pcb_->tos = envelope.traffic_class;
  const ip_addr_t peer = to_lwip(envelope.destination.ip);
  CHECK(tcp_connect(pcb_, &peer, envelope.destination.port, Callbacks::connected) == ERR_OK);
}

void TcpBlock::accept(const Packet& opening) {
  is_muted_ = false;
  accept_by(opening.envelope().destination.port, [&] { engine_.input(opening); });
}

void TcpBlock::accept_by(uint16_t port, FunctionRef<void()> input) {
  const Stage stage(*this);
  tcp_listen_pcbs.pcbs = &engine_.listener();
  tcp_listen_pcbs.listen_pcbs->local_port = port;
  tcp_listen_pcbs.listen_pcbs->accept = Callbacks::connected;
  input();
  tcp_listen_pcbs.pcbs = nullptr;
  adopt(tcp_active_pcbs);
}

TcpBlock::News TcpBlock::input(const Packet& packet) {
  const Stage stage(*this);
  news_ = {};
  engine_.input(packet);
  if (pcb_ != nullptr && tcp_is_flag_set(pcb_, TF_ACK_DELAY)) {
    tcp_ack_now(pcb_);
    tcp_output(pcb_);
  }
  return news_;
}

size_t TcpBlock::send(const ByteRing& data) {
  const uint32_t window =
      std::min(pcb_->cwnd, std::max(pcb_->snd_wnd, kWindowReserve) - kWindowReserve);
  if (data.empty() || window <= in_flight()) return 0;

  const Stage stage(*this);
  const auto write = [&](Bytes piece) -> Result<size_t> {
    size_t written = 0;
    while (written < piece.size()) {
      const Bytes next = piece.subspan(written, std::min(piece.size() - written, kLargestWrite));
      // It fails when too many segments are in flight, and their ACKs lead back here.
      if (tcp_write(pcb_, next.data(), static_cast<uint16_t>(next.size()), TCP_WRITE_FLAG_COPY) !=
          ERR_OK) {
        break;
      }
      written += next.size();
    }
    return written;
  };
  const size_t sent = data.show(0, window - in_flight(), write).value_or(0);
  tcp_output(pcb_);
  bytes_sent_ += sent;
  return sent;
}

size_t TcpBlock::in_flight() const { return pcb_ != nullptr ? TCP_SND_BUF - pcb_->snd_buf : 0; }

void TcpBlock::send_end() {
  const Stage stage(*this);
  // lwIP would hold the FIN back for a window, and a muted block's owner does not.
  const uint32_t window = pcb_->snd_wnd;
  if (is_muted_) pcb_->snd_wnd = pcb_->cwnd = INT32_MAX;
  tcp_shutdown(pcb_, /*shut_rx=*/0, /*shut_tx=*/1);
  pcb_->snd_wnd = window;
}

void TcpBlock::open_window(uint32_t size) {
  const size_t allowed = std::clamp(size, kSmallestWindow, kLargestWindow);
  const size_t granted = received_.size() + pcb_->rcv_wnd;
  if (allowed <= granted) return;
  const Stage stage(*this);
  // tcp_recved would keep quiet about less than a segment, and the sender never probes.
  pcb_->rcv_ann_wnd = pcb_->rcv_wnd += static_cast<uint32_t>(allowed - granted);
  tcp_ack_now(pcb_);
  tcp_output(pcb_);
}

uint32_t TcpBlock::connect_muted(const Envelope& envelope) {
  is_muted_ = true;
  incoming_ = {envelope.destination, envelope.source};
  dial(envelope);
  return pcb_->snd_nxt;
}

uint32_t TcpBlock::accept_muted(const Segment& opening) {
  is_muted_ = true;
  incoming_ = opening.envelope;
  accept_by(incoming_.destination.port, [&] {
    engine_.input(Segment{incoming_, opening.sequence, 0, Segment::kSyn, opening.window});
  });
  return pcb_->snd_nxt;
}

void TcpBlock::set_send_scale(uint8_t scale) { pcb_->snd_scale = scale; }

uint32_t TcpBlock::send_limit() const { return pcb_->snd_wl2 + pcb_->snd_wnd; }

void TcpBlock::note_sent(size_t size) {
  pcb_->snd_lbb = pcb_->snd_nxt += static_cast<uint32_t>(size);
  bytes_sent_ += size;
}

TcpBlock::News TcpBlock::input_header(const Segment& segment) {
  const Stage stage(*this);
  news_ = {};
  pcb_->dupacks = 0;  // So that it never starts a recovery of its own.
  const auto flags = static_cast<uint8_t>(segment.flags & ~Segment::kFin);
  engine_.input(
      Segment{incoming_, segment.sequence, segment.acknowledgement, flags, segment.window});
  // lwIP counts the first window from the SYN, and not from the byte after it.
  if (news_.connected) pcb_->snd_wl2 = pcb_->lastack;
  return news_;
}

void TcpBlock::input_data(Bytes data, bool ends) {
  const Stage stage(*this);
  pcb_->rcv_wnd = kLargestWindow;  // The owner keeps the real one.
  engine_.input(Segment{.envelope = incoming_,
                        .sequence = pcb_->rcv_nxt,
                        .flags = ends ? Segment::kFin : uint8_t{0},
                        .data = data});
}

void TcpBlock::reset() { close_down(true); }

void TcpBlock::forget() { close_down(false); }

void TcpBlock::close_down(bool with_reset) {
  if (pcb_ == nullptr) return;
  const Stage stage(*this);
  tcp_abandon(pcb_, with_reset ? 1 : 0);
}

TcpState TcpBlock::state() const {
  switch (pcb_ != nullptr ? pcb_->state : CLOSED) {
    case SYN_SENT: return TcpState::kSynSent;
    case SYN_RCVD: return TcpState::kSynReceived;
    case ESTABLISHED: return TcpState::kEstablished;
    case FIN_WAIT_1: return TcpState::kFinWait1;
    case FIN_WAIT_2: return TcpState::kFinWait2;
    case CLOSE_WAIT: return TcpState::kCloseWait;
    case CLOSING: return TcpState::kClosing;
    case LAST_ACK: return TcpState::kLastAck;
    default: return TcpState::kClosed;
  }
}

TcpStatistics TcpBlock::statistics() const {
  TcpStatistics statistics{.bytes_acknowledged = bytes_sent_ - in_flight(),
                           .bytes_received = bytes_received_};
  if (pcb_ == nullptr) return statistics;
  statistics.segment_size = pcb_->mss;
  // lwIP lets it grow for as long as nothing is lost.
  statistics.congestion_window = std::min(pcb_->cwnd, kLargestWindow);
  statistics.slow_start_threshold = pcb_->ssthresh;
  statistics.send_window = pcb_->snd_wnd;
  statistics.receive_window = pcb_->rcv_wnd;
  statistics.send_scale = pcb_->snd_scale;
  statistics.receive_scale = pcb_->rcv_scale;
  statistics.retransmissions = pcb_->nrtx;
  statistics.retransmission_timeout = Duration::milliseconds(TCP_SLOW_INTERVAL) * pcb_->rto;
  return statistics;
}

}  // namespace cordon::net
