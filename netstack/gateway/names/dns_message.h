// Reads and writes DNS messages. Neither the guest's nor a nameserver's are trusted.
#pragma once

#include <string>
#include <vector>

#include "netstack/ip/address.h"

namespace cordon::gateway::dns {

// Any number is a type. These have a meaning here.
enum class Type : uint16_t {
  kA = 1,
  kNs = 2,
  kCname = 5,
  kSoa = 6,
  kPtr = 12,
  kMx = 15,
  kTxt = 16,
  kAaaa = 28,
  kSrv = 33,
  kNaptr = 35,
  kOpt = 41,
  kSvcb = 64,
  kHttps = 65,
};

enum class Code : uint8_t {
  kNoError = 0,
  kFormatError = 1,
  kServerFailure = 2,
  kNoSuchName = 3,
  kNotImplemented = 4,
  kRefused = 5,
  kBadVersion = 16,
};

struct Query {
  uint16_t id = 0;
  uint16_t flags = 0;
  // Anything else is the answer, since this is not one plain question about the internet.
  Code code = Code::kNoError;
  std::string question;  // As it came, to be echoed. Empty if it could not be read.
  // With no final dot. Within a label, what is not a letter, a digit, a hyphen or an underscore is
  // written \DDD, so that no other name has the same text.
  std::string name;
  Type type{};
  std::optional<uint16_t> edns_size;
};

// Of the name and the type that were asked for.
struct Record {
  uint32_t ttl = 0;
  std::string data;  // As on the wire, with no compression.
};

struct Answer {
  Code code = Code::kNoError;
  std::vector<Record> records;
};

// Nothing if the message has no header or is itself a reply.
std::optional<Query> parse_query(Bytes message);

// What a nameserver's reply says about its own question, with aliases followed. Nothing else that
// it holds is kept. A malformed reply is a server failure.
Answer parse_reply(Bytes message);

// If the records do not all fit, it holds those that do and is marked as truncated.
std::string write_reply(const Query& query, const Answer& answer, net::Protocol transport);

// Whether the name, in lower case, lies under in-addr.arpa or ip6.arpa.
bool is_reverse(std::string_view name);
// The one address that such a name spells out, if it does.
std::optional<net::IpAddress> reversed_address(std::string_view name);

}  // namespace cordon::gateway::dns
