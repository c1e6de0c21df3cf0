cordon_library(cordon_mcp DIRS .
  USES cordon_base cordon_cli cordon_guest cordon_layer cordon_oci_json cordon_text)
set_source_files_properties(server.cpp PROPERTIES
  COMPILE_DEFINITIONS CORDON_VERSION="${PROJECT_VERSION}")
target_compile_options(cordon_mcp PRIVATE $<$<CONFIG:Release>:-Os>)
