cordon_library(cordon_oci_network DIRS .
  USES cordon_base cordon_endpoints cordon_ip cordon_packet cordon_sandbox)
