add_subdirectory(cgroup)
add_subdirectory(network)

cordon_library(cordon_oci_json DIRS json USES cordon_base)
# Optimizing nlohmann-json for speed doubles its size and time to compile, for one small file a run.
target_compile_options(cordon_oci_json PRIVATE $<$<CONFIG:Release>:-Os>)

cordon_library(cordon_oci_config DIRS config
  USES cordon_base cordon_control_protocol cordon_jail cordon_oci_cgroup cordon_oci_json
       cordon_sandbox cordon_text)
cordon_library(cordon_oci_registry DIRS registry
  USES cordon_base cordon_control_protocol cordon_oci_cgroup cordon_oci_config cordon_oci_json
       cordon_sandbox cordon_text)
cordon_library(cordon_oci_runtime DIRS runtime
  USES cordon_base cordon_control_protocol cordon_jail cordon_oci_cgroup cordon_oci_config
       cordon_oci_json cordon_oci_network cordon_oci_registry cordon_relay cordon_sandbox
       cordon_text)
