cordon_library(cordon_sentry DIRS .
  USES cordon_base cordon_platform cordon_gofer_protocol cordon_gofer_client cordon_ip cordon_endpoints
       cordon_gateway_link cordon_gateway_protocol cordon_packet)
include(${PROJECT_SOURCE_DIR}/cmake/Zydis.cmake)
# Only one file sees its headers.
target_link_libraries(cordon_sentry PRIVATE $<LINK_ONLY:zydis>)
set_source_files_properties(patch/detour.cpp PROPERTIES COMPILE_OPTIONS
  "-isystem$<JOIN:$<TARGET_PROPERTY:zydis,INTERFACE_INCLUDE_DIRECTORIES>,;-isystem>"
  COMPILE_DEFINITIONS "$<TARGET_PROPERTY:zydis,INTERFACE_COMPILE_DEFINITIONS>")
set_target_properties(cordon_sentry cordon_base cordon_gofer_client PROPERTIES CORDON_HOT ON)
cordon_library(cordon_control_protocol
  HEADERS control/protocol.h control/errand_protocol.h control/network_protocol.h control/notice.h
  USES cordon_base cordon_endpoints cordon_gateway_protocol)
cordon_library(cordon_overlay_format
  HEADERS fs/overlay/format.h abi/time.h abi/types.h vfs/file_type.h USES cordon_base)
