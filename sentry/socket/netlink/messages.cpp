#include "sentry/socket/netlink/messages.h"

#include <linux/netlink.h>

#include "platform/base/arithmetic.h"

namespace cordon::sentry::netlink {
namespace {

// Programs count on a dump's datagrams fitting in a page.
constexpr size_t kLargestDumpDatagram = kPageSize;
// About what Linux counts against SO_RCVBUF for a datagram, beside its bytes.
constexpr uint64_t kDatagramOverhead = 768;

}  // namespace

std::optional<Request> Request::parse(Bytes bytes) {
  const auto header = load<NetlinkHeader>(bytes);
  if (!header || header->size < sizeof *header || header->size > bytes.size()) return std::nullopt;
  return Request{*header, bytes.first(header->size).subspan(sizeof *header)};
}

bool Request::is_dump() const { return (header.flags & NLM_F_DUMP) != 0; }

std::optional<Bytes> Request::find_attribute(size_t offset, uint16_t type) const {
  while (const auto next = load<NetlinkAttribute>(payload, offset)) {
    if (next->size < sizeof *next || next->size > payload.size() - offset) break;
    if ((next->type & NLA_TYPE_MASK) == type) {
      return payload.subspan(offset, next->size).subspan(sizeof *next);
    }
    offset += align_up(next->size, kAlignment);
  }
  return std::nullopt;
}

void Message::append(Bytes bytes) {
  const size_t start = payload_.size();
  payload_.resize(align_up(start + bytes.size(), kAlignment));
  copy_bytes(MutableBytes(payload_).subspan(start), bytes);
}

void Message::add_bytes(uint16_t attribute, Bytes value) {
  const auto size = static_cast<uint16_t>(sizeof(NetlinkAttribute) + value.size());
  append(bytes_of(NetlinkAttribute{size, attribute}));
  append(value);
}

void Message::add_text(uint16_t attribute, std::string_view text) {
  add_bytes(attribute, text_bytes(std::string(text) + '\0'));
}

void Answer::reply(const Message& message, uint16_t flags) { write(message, flags, false); }

void Answer::list(const Message& message) {
  const size_t size = sizeof header_ + message.payload().size();
  write(message, NLM_F_MULTI,
        !datagrams_.empty() && datagrams_.back().bytes.size() + size <= kLargestDumpDatagram);
}

// Some programs look for the end only at the front of a datagram.
void Answer::end_dump() { reply(Message(NLMSG_DONE, int32_t{0}), NLM_F_MULTI); }

void Answer::write(const Message& message, uint16_t flags, bool joins_last) {
  if (!is_whole_) return;
  NetlinkHeader header = header_;
  header.size = static_cast<uint32_t>(sizeof header + message.payload().size());
  header.type = message.type();
  header.flags = flags;

  if (!joins_last) datagrams_.push_back({{}, Charge(budget_)});
  auto& [bytes, charge] = datagrams_.back();
  const size_t start = bytes.size();
  // A vector may have twice the room that it uses.
  is_whole_ = charge.resize(kDatagramOverhead + 2 * (start + header.size)).ok();
  if (!is_whole_) return;
  bytes.resize(start + header.size);
  copy_bytes(MutableBytes(bytes).subspan(start), bytes_of(header));
  copy_bytes(MutableBytes(bytes).subspan(start + sizeof header), message.payload());
}

Result<std::list<Datagram>> Answer::take() {
  if (!is_whole_) return Errno{ENOBUFS};
  return std::move(datagrams_);
}

}  // namespace cordon::sentry::netlink
