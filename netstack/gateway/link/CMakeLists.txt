cordon_library(cordon_gateway_link DIRS .
  USES cordon_base cordon_endpoints cordon_gateway_protocol cordon_ip)
