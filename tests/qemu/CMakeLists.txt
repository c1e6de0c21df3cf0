# qemu_test(NAME PAGING COMMAND...): a test on an emulated machine, which needs no /dev/kvm here.
function(qemu_test name paging)
  add_test(NAME qemu.${name}.${paging} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/boot
    ${PROJECT_BINARY_DIR}/unpacked ${paging} ${CMAKE_CURRENT_SOURCE_DIR}/conformance
    $<TARGET_FILE:cordon> $<TARGET_FILE:syscall_tests> $<TARGET_FILE:kvm_tests> -- ${ARGN})
  # The cost has them start first, since they take longest.
  set_tests_properties(qemu.${name}.${paging} PROPERTIES
    SKIP_RETURN_CODE 77 TIMEOUT 1200 COST 100 FAIL_REGULAR_EXPRESSION "] 0 tests from")
endfunction()

qemu_test(conformance nested conformance seccomp kvm microvm)

# QEMU 7.2 raises no stack fault, alignment check or SSE exception, opens no port to ring 3 under a
# task segment that is marked busy, and has its processors take turns. The last is only slow.
set(left_out *.ProtectionFaultsHaveNoAddress/* *.AlignmentIsCheckedOnRequest/*
  *.FloatingPointErrorsSayWhichTheyAre/* *.AKernelThatMisusesItsPortDies/* *.SavesExits/* Kvm/Kernel.*)
list(JOIN left_out : left_out)
foreach(paging IN ITEMS nested shadow)
  qemu_test(platform ${paging} kvm_tests --gtest_brief=1 --gtest_filter=Kvm*-${left_out})
endforeach()

foreach(version IN ITEMS 1 2)
  add_test(NAME qemu.cgroups.v${version} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/boot
    ${PROJECT_BINARY_DIR}/unpacked nested ${CMAKE_CURRENT_SOURCE_DIR}/cgroups
    $<TARGET_FILE:cordon> $<TARGET_FILE:hostile> -- cgroups ${version})
  set_tests_properties(qemu.cgroups.v${version} PROPERTIES
    SKIP_RETURN_CODE 77 TIMEOUT 1200 ENVIRONMENT CGROUPS=${version})
endforeach()

# containers_test(NAME VERSION DRIVER VARIABLE...)
function(containers_test name version driver)
  add_test(NAME qemu.containers.${name} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/boot
    ${PROJECT_BINARY_DIR}/unpacked nested ${CMAKE_CURRENT_SOURCE_DIR}/containers /usr/bin/jq
    $<TARGET_FILE:cordon> $<TARGET_FILE:hostile> -- containers ${version} ${driver})
  set_tests_properties(qemu.containers.${name} PROPERTIES
    SKIP_RETURN_CODE 77 TIMEOUT 1200 ENVIRONMENT "ACCOUNT=root;CGROUPS=${version};${ARGN}")
endfunction()

containers_test(v1 1 cgroupfs)
containers_test(v2 2 cgroupfs)
containers_test(systemd 2 systemd INIT=systemd)

add_test(NAME qemu.service COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/boot
  ${PROJECT_BINARY_DIR}/unpacked nested ${CMAKE_CURRENT_SOURCE_DIR}/service $<TARGET_FILE:cordon>
  ${PROJECT_SOURCE_DIR}/packaging/cordon.service ${PROJECT_SOURCE_DIR}/packaging/cordon.sysusers
  -- service)
set_tests_properties(qemu.service PROPERTIES
  SKIP_RETURN_CODE 77 TIMEOUT 1200 ENVIRONMENT "ACCOUNT=root;CGROUPS=2;INIT=systemd")
