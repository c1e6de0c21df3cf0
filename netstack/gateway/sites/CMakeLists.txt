cordon_library(cordon_gateway_sites DIRS . USES cordon_base)
