# The monitor applies no relocations, so what it loads here must need none.
function(microvm_image name)
  add_executable(${name} ${ARGN})
  target_compile_options(${name} PRIVATE
    -O2 -fPIE -fvisibility=hidden -fno-sanitize=all -fno-stack-protector -fno-builtin
    "$<$<COMPILE_LANGUAGE:CXX>:-Wconversion;-fno-exceptions>")
  target_link_options(${name} PRIVATE -fno-sanitize=all -nostdlib -static-pie LINKER:-z,noexecstack)
endfunction()
microvm_image(microvm_puppet puppet/puppet.cpp)
microvm_image(microvm_mirror puppet/mirror.S)

file(GLOB sources CONFIGURE_DEPENDS *_test.cpp)
add_executable(microvm_tests harness.cpp main.cpp samples.cpp watched_platform.cpp ${sources})
add_dependencies(microvm_tests microvm_puppet microvm_mirror)
# GoogleTest's macros are slow to optimize, and these tests do not need it.
target_compile_options(microvm_tests PRIVATE -O0)
target_compile_definitions(microvm_tests PRIVATE
  PUPPET_PATH="$<TARGET_FILE:microvm_puppet>" MIRROR_PATH="$<TARGET_FILE:microvm_mirror>"
  SOURCE_PATH="${PROJECT_SOURCE_DIR}")
target_link_libraries(microvm_tests PRIVATE
  cordon_microvm_monitor cordon_microvm_shim cordon_seccomp_platform GTest::gtest)
# Compiled again, since the library that has it would bring in the whole sentry.
cordon_seccomp_program(microvm_tests
  ${PROJECT_SOURCE_DIR}/tools/cordon/sandbox/kvm_sentry_policy.cpp cordon::microvm::test::kKvmSentryFilter)

cordon_kvm_test(microvm.monitor microvm $<TARGET_FILE:microvm_tests> --gtest_brief=1)
# The monitor knows only the platform interface, so a host without KVM can test all but its jail.
# This run also counts the monitor's reads: see watched_platform.h.
add_test(NAME microvm.monitor.seccomp
  COMMAND microvm_tests --gtest_brief=1 --gtest_filter=-Jail.* --over-seccomp)
