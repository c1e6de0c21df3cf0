cordon_library(cordon_gateway_names DIRS .
  USES cordon_base cordon_ip cordon_gateway_protocol cordon_gateway_policy)
