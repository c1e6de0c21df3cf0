cordon_library(cordon_guest DIRS .
  USES cordon_base cordon_cli cordon_control_protocol cordon_gateway_policy cordon_oci_json
       cordon_sandbox cordon_text)
target_sources(cordon_guest PRIVATE drivers/texts.S)
file(GLOB drivers drivers/cells.*)
set_source_files_properties(drivers/texts.S PROPERTIES
  COMPILE_OPTIONS -Wa,-I${CMAKE_CURRENT_SOURCE_DIR}/drivers OBJECT_DEPENDS "${drivers}")
# It waits far more than it computes, and every sandbox maps it.
target_compile_options(cordon_guest PRIVATE $<$<CONFIG:Release>:-Os>)
