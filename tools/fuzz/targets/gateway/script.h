// How an input's bytes become choices. Zeros, which follow its end, choose what is most ordinary.
#pragma once

#include <array>
#include <string>

#include "netstack/ip/address.h"
#include "platform/base/cursor.h"

namespace cordon::fuzz::gateway {

class Script : public Cursor {
 public:
  using Cursor::Cursor;

  template <class T, size_t kCount>
  T one_of(const std::array<T, kCount>& choices) {
    return choices[u8() % kCount];
  }
  std::string text() { return std::string(as_text(take(std::min<size_t>(u8(), rest().size())))); }
  // Most often one that some rule is about.
  std::string name();
  net::IpAddress address();
  uint16_t port();
};

}  // namespace cordon::fuzz::gateway
