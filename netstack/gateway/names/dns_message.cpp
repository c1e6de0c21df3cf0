#include "netstack/gateway/names/dns_message.h"

#include <algorithm>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "netstack/gateway/policy/host_name.h"
#include "platform/base/ascii.h"
#include "platform/base/cursor.h"

namespace cordon::gateway::dns {
namespace {

constexpr uint16_t kIsReply = 0x8000;
constexpr uint16_t kOpcode = 0x7800;
constexpr uint16_t kTruncated = 0x0200;
constexpr uint16_t kRecursionDesired = 0x0100;
constexpr uint16_t kRecursionAvailable = 0x0080;
constexpr uint16_t kCode = 0x000f;

constexpr uint16_t kInternet = 1;
constexpr uint16_t kPointer = 0xc000;
constexpr size_t kHeaderSize = 12;
constexpr size_t kRecordOverhead = 12;  // With a pointer for its name.
constexpr size_t kOptSize = 11;
constexpr size_t kMaxLabelSize = 63;
constexpr size_t kMaxNameSize = 255;
constexpr size_t kMaxAliases = 16;
constexpr size_t kMaxRecords = 256;

constexpr uint16_t kPlainDatagramSize = 512;
constexpr uint16_t kMaxDatagramSize = 4096;
constexpr uint16_t kMaxMessageSize = 65535;

constexpr std::string_view kReverse4 = "in-addr.arpa";
constexpr std::string_view kReverse6 = "ip6.arpa";

struct Header {
  explicit Header(Cursor& in)
      : id(in.u16()),
        flags(in.u16()),
        questions(in.u16()),
        answers(in.u16()),
        authorities(in.u16()),
        additions(in.u16()) {}

  uint16_t id;
  uint16_t flags;
  uint16_t questions;
  uint16_t answers;
  uint16_t authorities;
  uint16_t additions;
};

// A name as on the wire, with its pointers into `message` followed. With no message, it may have
// none.
std::optional<std::string> read_name(Cursor& in, Bytes message = {}) {
  std::string name;
  Cursor elsewhere({});
  Cursor* from = &in;
  // Counting the steps ends a loop of pointers.
  for (size_t step = 0; step < kMaxNameSize && name.size() < kMaxNameSize; ++step) {
    const uint8_t size = from->u8();
    if (size >= kPointer >> 8) {
      const size_t offset = static_cast<size_t>(size << 8 | from->u8()) - kPointer;
      if (!from->ok() || offset >= message.size()) break;
      elsewhere = Cursor(message.subspan(offset));
      from = &elsewhere;
      continue;
    }
    name += static_cast<char>(size);
    name += as_text(from->take(size));
    if (!from->ok() || size > kMaxLabelSize) break;
    if (size == 0) return name;
  }
  return std::nullopt;
}

std::string name_text(std::string_view name) {
  std::string text;
  Cursor in(text_bytes(name));
  while (const uint8_t size = in.u8()) {
    if (!text.empty()) text += '.';
    for (const char letter : lower_case(as_text(in.take(size)))) {
      const bool is_plain = (letter >= 'a' && letter <= 'z') || (letter >= '0' && letter <= '9') ||
                            letter == '-' || letter == '_';
      text +=
          is_plain ? std::string(1, letter) : fmt::format("\\{:03}", static_cast<uint8_t>(letter));
    }
  }
  return text;
}

struct WireRecord {
  std::string owner;
  Type type{};
  uint16_t record_class = 0;
  uint32_t ttl = 0;
  Bytes data;
};

std::optional<WireRecord> read_record(Cursor& in, Bytes message) {
  const auto owner = read_name(in, message);
  if (!owner) return std::nullopt;
  WireRecord record{name_text(*owner), Type{in.u16()}, in.u16(), in.u32(), in.take(in.u16())};
  return in.ok() ? std::optional(std::move(record)) : std::nullopt;
}

// The fields of the types whose size is known or whose names may be compressed (RFC 3597): a digit
// is so many bytes, 'n' a name and 's' a counted string. Any other type's data is opaque.
std::string_view layout_of(Type type) {
  switch (type) {
    case Type::kA: return "4";
    case Type::kAaaa: return "88";
    case Type::kNs:
    case Type::kCname:
    case Type::kPtr: return "n";
    case Type::kSoa: return "nn44444";
    case Type::kMx: return "2n";
    case Type::kSrv: return "222n";
    case Type::kNaptr: return "22sssn";
    default: return {};
  }
}

// Zone transfers, ANY and the like are not data. The others are obsolete, and hold names that
// `layout_of` does not know of: MD, MF, MB, MG, MR, MINFO, RP, AFSDB, RT, SIG, PX and NXT.
bool is_supported(Type type) {
  constexpr std::array kObsolete{3, 4, 7, 8, 9, 14, 17, 18, 21, 24, 26, 30};
  const auto number = static_cast<int>(type);
  return number != 0 && type != Type::kOpt && (number < 128 || number > 255) &&
         std::ranges::count(kObsolete, number) == 0;
}

std::optional<std::string> expand_data(const WireRecord& record, Bytes message) {
  const std::string_view layout = layout_of(record.type);
  if (layout.empty()) return std::string(as_text(record.data));

  std::string data;
  Cursor in(record.data);
  for (const char field : layout) {
    if (field == 'n') {
      const auto name = read_name(in, message);
      if (!name) return std::nullopt;
      data += *name;
    } else if (field == 's') {
      const uint8_t size = in.u8();
      data += static_cast<char>(size);
      data += as_text(in.take(size));
    } else {
      data += as_text(in.take(static_cast<size_t>(field - '0')));
    }
  }
  return in.is_spent() ? std::optional(std::move(data)) : std::nullopt;
}

// The records of `type` that `name` has, itself or by way of aliases.
Answer select_records(const std::vector<WireRecord>& records, std::string name, Type type,
                      Bytes message) {
  uint32_t ttl = INT32_MAX;
  for (size_t aliases = 0; type != Type::kCname; ++aliases) {
    const auto alias = std::ranges::find_if(records, [&](const WireRecord& record) {
      return record.type == Type::kCname && record.owner == name;
    });
    if (alias == records.end()) break;
    const auto target = expand_data(*alias, message);
    if (!target || aliases == kMaxAliases) return {Code::kServerFailure};
    name = name_text(*target);
    ttl = std::min(ttl, alias->ttl);
  }

  Answer answer;
  for (const WireRecord& record : records) {
    if (record.type != type || record.owner != name) continue;
    auto data = expand_data(record, message);
    if (!data) return {Code::kServerFailure};
    answer.records.push_back({std::min(ttl, record.ttl), std::move(*data)});
  }
  return answer;
}

Code read_question(Cursor& in, const Header& header, Query& query) {
  if ((header.flags & kOpcode) != 0) return Code::kNotImplemented;
  if (header.questions != 1) return Code::kFormatError;
  const auto name = read_name(in);
  const Bytes kind = in.take(4);
  if (!name || !in.ok()) return Code::kFormatError;
  Cursor fields(kind);
  query.question = *name + std::string(as_text(kind));
  query.name = name_text(*name);
  query.type = Type{fields.u16()};

  if (header.answers != 0 || header.authorities != 0 || header.additions > 1) {
    return Code::kFormatError;
  }
  if (header.additions == 1) {
    const auto opt = read_record(in, {});
    if (!opt || opt->type != Type::kOpt || !opt->owner.empty()) return Code::kFormatError;
    query.edns_size = opt->record_class;
    if ((opt->ttl >> 16 & 0xff) != 0) return Code::kBadVersion;
  }
  if (!in.is_spent()) return Code::kFormatError;
  if (fields.u16() != kInternet) return Code::kRefused;
  return is_supported(query.type) ? Code::kNoError : Code::kNotImplemented;
}

void put16(std::string& out, size_t value) {
  out += static_cast<char>(value >> 8);
  out += static_cast<char>(value);
}

void put_record(std::string& out, Type type, uint16_t record_class, const Record& record) {
  put16(out, static_cast<size_t>(type));
  put16(out, record_class);
  put16(out, record.ttl >> 16);
  put16(out, record.ttl);
  put16(out, record.data.size());
  out += record.data;
}

size_t room_for_records(const Query& query, net::Protocol transport) {
  const size_t size =
      transport == net::Protocol::kTcp
          ? kMaxMessageSize
          : std::clamp(query.edns_size.value_or(0), kPlainDatagramSize, kMaxDatagramSize);
  return size - kHeaderSize - query.question.size() - (query.edns_size ? kOptSize : 0);
}

// The labels of `name` below `parent`, the last first.
std::vector<std::string_view> labels_upward(std::string_view name, std::string_view parent) {
  std::vector<std::string_view> labels;
  if (!is_below(name, parent)) return labels;
  name.remove_suffix(parent.size());
  while (!name.empty()) {
    name.remove_suffix(1);
    labels.push_back(name.substr(name.rfind('.') + 1));
    name.remove_suffix(labels.back().size());
  }
  return labels;
}

}  // namespace

std::optional<Query> parse_query(Bytes message) {
  Cursor in(message);
  const Header header(in);
  if (!in.ok() || (header.flags & kIsReply) != 0) return std::nullopt;
  Query query{.id = header.id, .flags = header.flags};
  query.code = read_question(in, header, query);
  return query;
}

Answer parse_reply(Bytes message) {
  Cursor in(message);
  const Header header(in);
  const auto name = read_name(in);
  const Type type{in.u16()};
  in.u16();  // The class.
  if (!name || !in.ok() || header.questions != 1) return {Code::kServerFailure};
  const auto code = static_cast<Code>(header.flags & kCode);
  if (code != Code::kNoError) return {code == Code::kNoSuchName ? code : Code::kServerFailure};

  std::vector<WireRecord> records;
  for (size_t count = std::min<size_t>(header.answers, kMaxRecords); count > 0; --count) {
    auto record = read_record(in, message);
    if (!record) return {Code::kServerFailure};
    if (record->record_class == kInternet) records.push_back(std::move(*record));
  }
  return select_records(records, name_text(*name), type, message);
}

std::string write_reply(const Query& query, const Answer& answer, net::Protocol transport) {
  const size_t room = room_for_records(query, transport);
  std::string records;
  size_t count = 0;
  for (const Record& record : answer.records) {
    if (records.size() + kRecordOverhead + record.data.size() > room) break;
    put16(records, kPointer | kHeaderSize);
    put_record(records, query.type, kInternet, record);
    ++count;
  }

  const auto code = static_cast<uint32_t>(answer.code);
  std::string out;
  put16(out, query.id);
  put16(out, kIsReply | kRecursionAvailable | (query.flags & (kOpcode | kRecursionDesired)) |
                 (count < answer.records.size() ? kTruncated : 0U) | (code & kCode));
  put16(out, query.question.empty() ? 0 : 1);
  put16(out, count);
  put16(out, 0);
  put16(out, query.edns_size ? 1 : 0);
  out += query.question;
  out += records;
  if (query.edns_size) {
    // Its name is the root, its class our size, and its TTL starts with the rest of the code.
    out += '\0';
    put_record(out, Type::kOpt, kMaxDatagramSize, {.ttl = code >> 4 << 24});
  }
  return out;
}

bool is_reverse(std::string_view name) {
  return is_below(name, kReverse4) || is_below(name, kReverse6);
}

std::optional<net::IpAddress> reversed_address(std::string_view name) {
  if (const auto numbers = labels_upward(name, kReverse4); numbers.size() == 4) {
    return net::IpAddress::parse(fmt::format("{}", fmt::join(numbers, ".")));
  }
  const auto digits = labels_upward(name, kReverse6);
  if (digits.size() != 32) return std::nullopt;
  std::string text;
  for (size_t index = 0; index < digits.size(); ++index) {
    if (digits[index].size() != 1) return std::nullopt;
    if (index != 0 && index % 4 == 0) text += ':';
    text += digits[index];
  }
  return net::IpAddress::parse(text);
}

}  // namespace cordon::gateway::dns
