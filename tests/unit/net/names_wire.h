// Spells out DNS messages, without the code that is under test.
#pragma once

#include <string>

#include "netstack/ip/address.h"

namespace cordon::gateway::dns_wire {

inline constexpr int kA = 1;
inline constexpr int kCname = 5;
inline constexpr int kPtr = 12;
inline constexpr int kMx = 15;
inline constexpr int kTxt = 16;
inline constexpr int kAaaa = 28;
inline constexpr int kSrv = 33;
inline constexpr int kSvcb = 64;
inline constexpr int kHttps = 65;

inline constexpr int kNoError = 0;
inline constexpr int kServerFailure = 2;
inline constexpr int kNoSuchName = 3;

inline const std::string kQuestionsName = "\xc0\x0c";

inline std::string u16(size_t value) {
  return {static_cast<char>(value >> 8), static_cast<char>(value)};
}

inline int u16_at(std::string_view bytes, size_t offset) {
  return static_cast<uint8_t>(bytes.at(offset)) << 8 | static_cast<uint8_t>(bytes.at(offset + 1));
}

inline std::string label(const std::string& text) { return static_cast<char>(text.size()) + text; }

inline std::string name(const std::string& text) {
  if (text.empty()) return label("");
  const size_t dot = text.find('.');
  return label(text.substr(0, dot)) + name(dot == std::string::npos ? "" : text.substr(dot + 1));
}

inline std::string header(int flags, int questions, size_t answers = 0, int additions = 0) {
  return "id" + u16(flags) + u16(questions) + u16(answers) + u16(0) + u16(additions);
}

inline std::string question(const std::string& wire_name, int type) {
  return wire_name + u16(type) + u16(1);
}

inline std::string query(const std::string& text, int type) {
  return header(0x0100, 1) + question(name(text), type);
}

inline std::string record(const std::string& owner, int type, const std::string& data,
                          size_t ttl = 100) {
  return question(owner, type) + u16(ttl >> 16) + u16(ttl) + u16(data.size()) + data;
}

inline net::IpAddress ip(std::string_view text) { return net::IpAddress::parse(text).value(); }

inline std::string address_data(std::string_view text) {
  return std::string(as_text(ip(text).bytes()));
}

}  // namespace cordon::gateway::dns_wire
