cordon_library(cordon_gateway_protocol DIRS . USES cordon_base cordon_ip)
