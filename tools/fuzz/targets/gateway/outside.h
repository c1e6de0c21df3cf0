#pragma once

#include <deque>

#include "tools/fuzz/targets/gateway/host.h"
#include "tools/fuzz/targets/gateway/promises.h"

namespace cordon::fuzz::gateway {

// What is said on a stream: a usual opening or answer, much filler, or anything.
std::string make_words(Script& script);

// Everyone whom the gateway can call, or who can call it. They hold it to its promises.
class Outside {
 public:
  Outside(Host& host, Promises& promises) : host_(host), promises_(promises) {}

  Result<void> take_call(int near, Remote& remote);
  // Says whether anything had come.
  bool listen();
  // Gives the gateway's end of a socket that stands for a bound port.
  UniqueFd open_port(net::Protocol protocol);

  void answer_questions(Script& script);
  void speak(Script& script);
  void disturb(Script& script);
  void plan_trouble(Script& script);
  void call_port(Script& script);
  void hang_up();

 private:
  struct Question {
    Remote* server;
    std::string query;
  };

  Remote* choose(Script& script);
  void hear(Remote& remote, std::string_view bytes);
  void hear_question(Remote& server, std::string_view query);
  void check_stream(const Remote& remote) const;
  void check_sites(std::string_view stream, uint16_t port) const;

  Host& host_;
  Promises& promises_;
  std::deque<Question> questions_;
  std::vector<Remote*> ports_;
  std::deque<uint8_t> troubles_;  // For the next calls.
};

}  // namespace cordon::fuzz::gateway
