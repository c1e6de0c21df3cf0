cordon_fuzz_target(oci fuzz_scratch)

# The libraries that hold these files would bring the whole sandbox along, whose counters libFuzzer
# would clear and scan for each input.
if(CORDON_SANITIZE)
  set(program ${PROJECT_SOURCE_DIR}/tools/cordon)
  file(GLOB config CONFIGURE_DEPENDS ${program}/oci/config/*.cpp)
  add_library(fuzz_oci_subject STATIC ${config} ${program}/oci/registry/record.cpp
    ${program}/sandbox/capability_names.cpp ${program}/sandbox/isolation.cpp
    ${program}/sandbox/limits.cpp)
  target_link_libraries(fuzz_oci_subject PRIVATE
    cordon_options cordon_kvm_platform cordon_oci_cgroup cordon_oci_json cordon_text)
  target_link_libraries(fuzz-oci PRIVATE fuzz_oci_subject)
endif()
