cordon_library(cordon_oci_cgroup DIRS . USES cordon_base cordon_jail)
