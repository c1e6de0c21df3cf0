add_subdirectory(sandbox)
cordon_library(cordon_text DIRS text USES cordon_base)
cordon_library(cordon_relay DIRS relay USES cordon_base cordon_control_protocol cordon_sandbox)
add_subdirectory(oci)

cordon_library(cordon_layer DIRS layer
  USES cordon_base cordon_gofer_protocol cordon_gofer_server cordon_overlay_format)
add_subdirectory(replay)
add_subdirectory(digest)
add_subdirectory(image)

cordon_library(cordon_cli DIRS cli
  USES cordon_base cordon_ip cordon_jail cordon_sentry cordon_sandbox cordon_gateway_names
       cordon_gateway_policy cordon_gateway_protocol cordon_gofer_protocol cordon_gofer_server
       cordon_layer cordon_oci_cgroup cordon_oci_registry cordon_oci_runtime cordon_relay cordon_text
       cordon_digest cordon_image cordon_program cordon_replay)
set_source_files_properties(cli/command_line.cpp PROPERTIES
  COMPILE_DEFINITIONS CORDON_VERSION="${PROJECT_VERSION}")
# Optimizing CLI11 and toml++ for speed doubles their size and time to compile, for a few settings.
set_source_files_properties(cli/parser.cpp cli/policy_file.cpp PROPERTIES
  COMPILE_OPTIONS $<$<CONFIG:Release>:-Os>)

add_subdirectory(guest)
add_subdirectory(mcp)
add_subdirectory(serve)

add_executable(cordon main.cpp)
set_target_properties(cordon PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
target_link_libraries(cordon PRIVATE cordon_options cordon_cli cordon_mcp cordon_serve)
if(NOT CORDON_SANITIZE)
  # Every role executes this file again, so there is no dynamic linking to do. The linker warns of
  # calls such as getpwnam, which would load the host's NSS modules into a static binary.
  target_link_options(cordon PRIVATE -static-pie
    LINKER:--gc-sections,--fatal-warnings,-z,relro,-z,now,-z,noexecstack)
  target_link_libraries(cordon PRIVATE cordon_microvm_shortcuts)
endif()
install(TARGETS cordon)
