#include "netstack/packet/frame.h"

#include "platform/base/cursor.h"

namespace cordon::packet {

std::optional<Frame> Frame::parse(Bytes bytes) {
  Cursor in(bytes);
  Frame frame;
  copy_bytes(mutable_bytes_of(frame.offload), in.take(sizeof frame.offload));
  copy_bytes(mutable_bytes_of(frame.destination), in.take(sizeof frame.destination));
  copy_bytes(mutable_bytes_of(frame.source), in.take(sizeof frame.source));
  frame.type = in.u16();
  frame.payload = in.rest();
  if (!in.ok()) return std::nullopt;
  return frame;
}

void Frame::write_headers(Writer& out) const {
  out.put(bytes_of(offload)).put(bytes_of(destination)).put(bytes_of(source)).u16(type);
}

void set_destination(MutableBytes frame, const net::MacAddress& destination) {
  copy_bytes(frame.subspan(sizeof(Offload)), bytes_of(destination));
}

}  // namespace cordon::packet
