vdso_image(kvm_vdso vdso_reader.cpp)

cordon_library(cordon_kvm_clock DIRS host HEADERS clock.h page.h USES cordon_base cordon_platform)
target_sources(cordon_kvm_clock PRIVATE image.S)
add_dependencies(cordon_kvm_clock kvm_vdso)
set_source_files_properties(image.S PROPERTIES
  COMPILE_DEFINITIONS "VDSO_FILE=\"$<TARGET_FILE:kvm_vdso>\""
  OBJECT_DEPENDS ${CMAKE_CURRENT_BINARY_DIR}/kvm_vdso)
