cordon_library(cordon_gateway_server DIRS .
  USES cordon_base cordon_ip cordon_jail cordon_gateway_policy cordon_gateway_protocol)
