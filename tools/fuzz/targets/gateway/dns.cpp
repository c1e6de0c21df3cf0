#include "tools/fuzz/targets/gateway/dns.h"

#include "platform/base/ascii.h"
#include "platform/base/check.h"
#include "tools/fuzz/common/openings/openings.h"

namespace cordon::fuzz::gateway {
namespace {

using namespace std::string_literals;

constexpr size_t kHeaderSize = 12;
constexpr uint16_t kA = 1;
constexpr uint16_t kAlias = 5;
constexpr uint16_t kAaaa = 28;
constexpr std::array<uint16_t, 12> kTypes{kA, kAaaa, kAlias, 2, 6, 12, 15, 16, 33, 35, 65, 255};

std::string u16(size_t value) { return {static_cast<char>(value >> 8), static_cast<char>(value)}; }

std::string wire_name(std::string_view name) {
  std::string labels;
  for (const std::string_view label : split(name, '.')) {
    if (!label.empty()) labels += with_length(1, label);
  }
  return labels + '\0';
}

void damage(Script& script, std::string& message, size_t spared) {
  const size_t place = spared + script.u8() % (message.size() - spared);
  const uint8_t value = script.u8();
  if (value == UINT8_MAX) return message.resize(place);
  message[place] = static_cast<char>(value);
}

// A pointer ends it.
std::string read_name(Cursor& in) {
  std::string name;
  for (size_t size = in.u8(); size != 0; size = in.u8()) {
    if (size >= 0xc0) return in.u8(), name;
    const std::string_view label = as_text(in.take(size));
    name.append(name.empty() ? "" : ".").append(lower_case(label));
  }
  return name;
}

}  // namespace

std::string make_query(Script& script) {
  const uint8_t shape = script.u8();
  const bool has_edns = (shape & 1) != 0;
  std::string query = "id\x01\0\0\x01\0\0\0\0"s + u16(has_edns ? 1 : 0) + wire_name(script.name());
  query += u16(script.one_of(kTypes)) + u16(1);
  if (has_edns) query += "\0\0\x29"s + u16(size_t{32} * script.u8()) + std::string(6, '\0');
  if (shape >= 224) damage(script, query, 0);
  return query;
}

std::string make_reply(Script& script, std::string_view query) {
  Cursor in(text_bytes(query.substr(kHeaderSize)));
  read_name(in);
  const uint16_t asked = in.u16();
  in.u16();
  const uint8_t shape = script.u8();
  std::string records;
  std::string owner = u16(0xc000 + kHeaderSize);
  size_t count = 0;
  for (int left = (shape + 1) % 4; left != 0; --left) {
    const uint8_t kind = script.u8();
    const uint16_t type = kind % 8 == 1 ? kAlias : kind % 8 == 2 ? script.one_of(kTypes) : asked;
    std::string data;
    if (kind % 8 == 3 || (type != kA && type != kAaaa && type != kAlias)) {
      data = script.text();
    } else if (type == kAlias) {
      data = wire_name(script.name());
    } else {
      const net::IpAddress address = script.address();
      if (address.is_v4() != (type == kA) && kind % 8 != 4) continue;
      data = as_text(type == kA ? address.bytes() : bytes_of(address));
    }
    for (size_t copies = kind >= 240 ? 40 : 1; copies != 0; --copies, ++count) {
      records += owner + u16(type) + u16(1) + u16(0) + u16(60) + with_length(2, data);
      if (copies > 1 && !data.empty()) ++data.back();
    }
    if (type == kAlias) owner = data;
  }
  constexpr std::array<uint16_t, 8> kFlags{0, 0, 0, 3, 2, 5, 1, 0x200};
  std::string reply(query.substr(0, query.size() - in.rest().size()));
  reply.replace(2, 10, u16(0x8180 | kFlags[shape / 4 % 8]) + u16(1) + u16(count) + u16(0) + u16(0));
  reply += records;
  if (shape >= 224) damage(script, reply, 2);
  return reply;
}

std::string name_in(std::string_view query) {
  Cursor in(text_bytes(query));
  in.take(4);
  CHECK(in.u16() == 1 && in.u32() == 0 && in.u16() <= 1);
  std::string name = read_name(in);
  CHECK(in.ok() &&
        name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-_.") == std::string::npos);
  return name;
}

std::vector<net::IpAddress> addresses_in(std::string_view reply) {
  Cursor in(text_bytes(reply));
  CHECK((in.u32() & 0x8000) != 0);
  const size_t questions = in.u16();
  size_t records = in.u16();
  records += in.u16();
  records += in.u16();
  CHECK(questions <= 1);
  if (questions == 1) {
    read_name(in);
    in.u32();
  }
  std::vector<net::IpAddress> addresses;
  for (; records != 0; --records) {
    read_name(in);
    const uint16_t type = in.u16();
    in.take(6);
    const Bytes data = in.take(in.u16());
    if (type != kA && type != kAaaa) continue;
    CHECK(data.size() == (type == kA ? 4 : 16));
    addresses.push_back(net::IpAddress::from_bytes(data).value());
  }
  CHECK(in.is_spent());
  return addresses;
}

}  // namespace cordon::fuzz::gateway
