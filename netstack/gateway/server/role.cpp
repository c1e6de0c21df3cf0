#include "netstack/gateway/server/role.h"

namespace cordon::gateway {

int run_gateway(const Config& /*config*/, Channel launcher) {
  // A launcher that has gone needs no reason.
  ignore(launcher.send(wire::encode(Report(Trouble{"this build's gateway relays nothing"}))));
  return 1;
}

}  // namespace cordon::gateway
