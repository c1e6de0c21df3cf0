# qemu_test(NAME PAGING COMMAND...): a test on an emulated machine, which needs no /dev/kvm here.
function(qemu_test name paging)
  add_test(NAME qemu.${name} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/boot
    ${PROJECT_BINARY_DIR}/unpacked ${paging} $<TARGET_FILE:cordon> $<TARGET_FILE:syscall_tests>
    ${CMAKE_CURRENT_SOURCE_DIR}/conformance -- ${ARGN})
  set_tests_properties(qemu.${name} PROPERTIES
    SKIP_RETURN_CODE 77 TIMEOUT 1800 FAIL_REGULAR_EXPRESSION "] 0 tests from")
endfunction()

qemu_test(nested nested conformance seccomp kvm microvm)
qemu_test(shadow shadow conformance kvm)
