#include "sentry/trace/scalars.h"

#include <arpa/inet.h>
#include <sys/wait.h>

#include <algorithm>
#include <bit>

#include <fmt/core.h>

namespace cordon::trace {
namespace {

using describe::Catalog;
using describe::Type;
using Kind = Value::Kind;
using Meaning = Type::Meaning;
using Role = Type::Role;

Value number_value(int64_t number) { return {Kind::kNumber, std::to_string(number), number}; }

Value signal_value(const Catalog& catalog, int32_t signal) {
  return {Kind::kWord, spell(*catalog.find_type("signal"), static_cast<uint64_t>(signal))};
}

Value signal_set(const Catalog& catalog, uint64_t bits) {
  Value set{.kind = Kind::kSet, .is_nearly_full = std::popcount(bits) > 32};
  for (int32_t bit = 0; bit < 64; ++bit) {
    const bool is_member = (bits >> bit & 1) != 0;
    if (!is_member && !set.is_nearly_full) continue;
    (is_member ? set.parts : set.absent).push_back(signal_value(catalog, bit + 1));
  }
  return set;
}

Value wait_status(const Catalog& catalog, int32_t status) {
  const auto as = [](const char* name, Value how) {
    how.name = name;
    return Value{.kind = Kind::kStruct, .parts = {std::move(how)}};
  };
  if (WIFEXITED(status)) return as("exited", number_value(WEXITSTATUS(status)));
  if (WIFCONTINUED(status)) return as("continued", signal_value(catalog, SIGCONT));
  if (WIFSTOPPED(status)) return as("stopped", signal_value(catalog, WSTOPSIG(status)));
  return as("killed", signal_value(catalog, WTERMSIG(status)));
}

Value inet_address(int family, Bytes bytes) {
  std::array<std::byte, sizeof(in6_addr)> address{};
  copy_bytes(address, bytes);
  std::array<char, INET6_ADDRSTRLEN> text{};
  return {Kind::kWord, inet_ntop(family, address.data(), text.data(), text.size())};
}

// Much of what is not text tells a reader little.
size_t worth_showing(std::string_view data) {
  constexpr size_t kMaxBinary = 32;
  const auto is_binary = [](char byte) {
    return static_cast<uint8_t>(byte) < ' ' && byte != '\n' && byte != '\r' && byte != '\t';
  };
  const auto text_size = std::find_if(data.begin(), data.end(), is_binary) - data.begin();
  return std::clamp(static_cast<size_t>(text_size), kMaxBinary, kMaxData);
}

}  // namespace

uint64_t load_integer(const Type& type, Bytes bytes) {
  uint64_t number = 0;
  const MutableBytes own = mutable_bytes_of(number).first(type.size);
  copy_bytes(own, bytes);
  if (type.is_big_endian) std::reverse(own.begin(), own.end());
  return type.narrow(number);
}

Value decode_integer(const Catalog& catalog, const Type& type, uint64_t number) {
  if (type.meaning == Meaning::kSignals) return signal_set(catalog, number);
  if (type.role == Role::kWaitStatus) return wait_status(catalog, static_cast<int32_t>(number));
  if (type.role == Role::kInetAddress) {
    return inet_address(AF_INET, bytes_of(htonl(static_cast<uint32_t>(number))));
  }
  // Ids have no sign, but for the -1 that leaves one as it is.
  if ((type.name == "uid" || type.name == "gid") && static_cast<int64_t>(number) < -1)
    return decode_integer(catalog, *catalog.find_type("u32"), static_cast<uint32_t>(number));
  const bool is_address = type.is_sort_of(*catalog.find_type("address"));
  if (is_address && number == 0) return {};
  if (is_address) return {Kind::kWord, fmt::format("{:#x}", number)};

  std::string text = spell(type, number);
  const bool is_bits = type.meaning == Meaning::kBits || type.meaning == Meaning::kFlags ||
                       type.meaning == Meaning::kMode;
  const bool is_name = text[0] > '9';
  if (type.role == Role::kCodeAddress && !is_name)
    return {Kind::kWord, fmt::format("{:#x}", number)};
  return {is_bits || is_name ? Kind::kWord : Kind::kNumber, std::move(text),
          static_cast<int64_t>(number)};
}

Value decode_text(const Type& type, Bytes bytes) {
  if (type.role == Role::kInetAddress) return inet_address(AF_INET6, bytes);
  const std::string_view all = as_text(bytes);
  const bool is_name = type.role == Role::kSocketName;
  if (type.meaning == Meaning::kString || (is_name && !all.starts_with('\0'))) {
    return {Kind::kText, std::string(all.substr(0, all.find('\0')))};
  }
  const size_t size = is_name ? kMaxData : worth_showing(all);
  return {
      .kind = Kind::kText, .text = std::string(all.substr(0, size)), .is_cut = all.size() > size};
}

Value decode_bit_set(Bytes bytes, uint64_t bit_count) {
  Value set{.kind = Kind::kSet, .is_cut = bit_count > 8 * bytes.size()};
  for (size_t bit = 0; bit < std::min(bit_count, 8 * bytes.size()); ++bit) {
    if ((std::to_integer<unsigned>(bytes[bit / 8]) >> bit % 8 & 1) == 0) continue;
    if (set.parts.size() == kMaxElements) {
      set.is_cut = true;
      break;
    }
    set.parts.push_back(number_value(static_cast<int64_t>(bit)));
  }
  return set;
}

Value decode_address(uint64_t address) {
  if (address == 0) return {};
  return {Kind::kAddress, fmt::format("{:#x}", address)};
}

}  // namespace cordon::trace
