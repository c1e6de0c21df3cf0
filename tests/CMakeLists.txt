find_package(GTest REQUIRED)

# cordon_kvm_test(NAME TIER COMMAND...): a test that is skipped without /dev/kvm. TIER is its label.
function(cordon_kvm_test name tier)
  add_test(NAME ${name} COMMAND ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/with-kvm ${ARGN})
  set_tests_properties(${name} PROPERTIES LABELS "${tier}" SKIP_RETURN_CODE 77 TIMEOUT 900)
endfunction()

add_subdirectory(unit)
add_subdirectory(kvm)
# The rest test the shipped binary, which is static and confined, as a sanitized one cannot be.
if(CORDON_SANITIZE)
  add_subdirectory(fuzz)
  return()
endif()

set(without_cgroups ${CMAKE_CURRENT_SOURCE_DIR}/without-cgroups)
set(vm_tiers kvm microvm)
foreach(tier IN LISTS vm_tiers)
  add_executable(cordon-on-${tier} on_tier.cpp)
  target_compile_definitions(cordon-on-${tier} PRIVATE
    TIER="${tier}" CORDON_PATH="$<TARGET_FILE:cordon>")
  # Beside cordon, since tests look for unpacked packages there.
  set_target_properties(cordon-on-${tier} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
endforeach()

add_subdirectory(syscalls)
add_subdirectory(apps)
add_subdirectory(isolation)
add_subdirectory(cli)
add_subdirectory(containers)
add_subdirectory(network)
add_subdirectory(serve)
add_subdirectory(microvm)
add_subdirectory(package)
add_subdirectory(engines)
add_subdirectory(qemu)
