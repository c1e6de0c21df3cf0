guest_side_image(shim ${CMAKE_CURRENT_SOURCE_DIR}/shim.ld
  entry.S clocks.cpp dispatch.cpp events.cpp files.cpp memory.cpp packets.cpp threads.cpp)
target_compile_options(shim PRIVATE -fvisibility=hidden)
target_link_options(shim PRIVATE -static-pie LINKER:-z,max-page-size=4096)

cordon_library(cordon_microvm_shim HEADERS image.h monitor_call.h
  USES cordon_base cordon_microvm_protocol)
target_sources(cordon_microvm_shim PRIVATE image.S)
add_dependencies(cordon_microvm_shim shim)
set_source_files_properties(image.S PROPERTIES
  COMPILE_DEFINITIONS "SHIM_FILE=\"$<TARGET_FILE:shim>\""
  OBJECT_DEPENDS ${CMAKE_CURRENT_BINARY_DIR}/shim)
