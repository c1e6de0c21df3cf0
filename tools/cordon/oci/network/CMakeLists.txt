cordon_library(cordon_oci_network DIRS . USES cordon_base cordon_sandbox)
