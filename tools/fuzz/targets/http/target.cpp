// An input is a request, "====", and what a guest replies to it. The whole of it is also an upload.
#include <sys/socket.h>

#include <csignal>

#include "platform/base/bytes.h"
#include "tools/cordon/serve/http/bodies.h"
#include "tools/cordon/serve/http/relay.h"

namespace cordon::fuzz {
namespace {

using guest::Pipe;
using serve::Message;

constexpr size_t kMaxInput = 8192;  // So that no socket fills.
constexpr size_t kMaxOutput = 1 << 20;

Pipe socket_holding(std::string_view bytes) {
  Pipe socket = Pipe::create_two_way().take();
  guest::write_patiently(socket.writer.get(), bytes, {}).take();
  return socket;
}

// What was sent must be one whole message, so that the peer takes nothing for another.
void check_one_message(int socket, Message::Kind kind) {
  serve::Wire wire(socket);
  auto message = Message::receive(wire, kind, guest::kNever).take();
  if (message->head().status == 100) message = Message::receive(wire, kind, guest::kNever).take();
  while (!message->is_read()) message->read_some(guest::kNever).take();
  CHECK(wire.pending().empty() && !wire.fill(guest::kNever).take());
}

void relay(std::string_view request, std::string_view reply) {
  Pipe client = socket_holding(request);
  Pipe server = socket_holding(reply);
  shutdown(client.writer.get(), SHUT_WR);
  shutdown(server.writer.get(), SHUT_WR);
  serve::Wire wire(client.reader.get());
  auto message = Message::receive(wire, Message::Kind::kRequest, guest::kNever);
  if (!message.ok()) return;
  serve::Exchange exchange(wire, message.take());
  if (!serve::relay(exchange, serve::Wire(server.reader.get()), {}).ok() ||
      exchange.status() == 101)
    return;

  shutdown(client.reader.get(), SHUT_WR);
  shutdown(server.reader.get(), SHUT_WR);
  check_one_message(server.writer.get(), Message::Kind::kRequest);
  check_one_message(client.writer.get(), exchange.head().method == "HEAD"
                                             ? Message::Kind::kResponseToHead
                                             : Message::Kind::kResponse);
}

serve::Source in_pieces(std::string_view bytes, size_t size) {
  return [=]() mutable -> guest::Answer<std::string_view> {
    const std::string_view piece = bytes.substr(0, size);
    bytes.remove_prefix(piece.size());
    return piece;
  };
}

guest::Answer<std::string> all_of(const serve::Source& source) {
  std::string bytes;
  for (std::string_view piece = TRY(source()); !piece.empty(); piece = TRY(source())) {
    bytes += piece;
    if (bytes.size() > kMaxOutput) return guest::Problem{};
  }
  return bytes;
}

guest::Answer<std::string> all_parts(const serve::Source& source) {
  serve::Multipart parts(source, "b");
  std::string text;
  while (const auto part = TRY(parts.next_part())) {
    text += part->name + '\0' + part->file_name + '\0' +
            TRY(all_of([&] { return parts.read_some(); })) + '\0';
  }
  return text;
}

void upload(std::string_view body) {
  const auto decoded = [&](size_t size) {
    return std::pair(all_parts(in_pieces(body, size)).value_or("refused"),
                     all_of(serve::gunzipped(in_pieces(body, size))).value_or("refused"));
  };
  CHECK(decoded(kMaxInput) == decoded(1 + body.size() % 7));
}

}  // namespace
}  // namespace cordon::fuzz

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace cordon::fuzz;
  std::signal(SIGPIPE, SIG_IGN);
  const std::string_view input =
      cordon::as_text(std::as_bytes(std::span(data, size))).substr(0, kMaxInput);
  if (const size_t split = input.find("===="); split != std::string_view::npos) {
    relay(input.substr(0, split), input.substr(split + 4));
  }
  upload(input);
  return 0;
}
