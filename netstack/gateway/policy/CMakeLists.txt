cordon_library(cordon_gateway_policy DIRS . USES cordon_base cordon_ip cordon_gateway_protocol)
