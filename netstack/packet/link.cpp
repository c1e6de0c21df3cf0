#include "netstack/packet/link.h"

namespace cordon::packet {

Result<std::unique_ptr<Link>> Link::attach(net::Environment& /*environment*/, net::Stack& /*stack*/,
                                           net::Interface /*interface*/, UniqueFd /*socket*/) {
  return Errno{EOPNOTSUPP};
}

}  // namespace cordon::packet
