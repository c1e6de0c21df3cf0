cordon_library(cordon_gateway_server DIRS .
  USES cordon_base cordon_ip cordon_jail cordon_gateway_names cordon_gateway_policy
       cordon_gateway_protocol cordon_gateway_sites)
cordon_seccomp_program(cordon_gateway_server filter.cpp cordon::gateway::kFilter)
