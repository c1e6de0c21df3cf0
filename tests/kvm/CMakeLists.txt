file(GLOB sources CONFIGURE_DEPENDS *_test.cpp)
add_executable(kvm_tests harness.cpp ${sources})
# GoogleTest's macros are slow to optimize, and these tests do not need it.
target_compile_options(kvm_tests PRIVATE -O0)
target_link_libraries(kvm_tests PRIVATE cordon_base GTest::gtest_main)
target_link_libraries(kvm_tests PRIVATE cordon_kvm_platform cordon_seccomp_platform)

# A test that needs /dev/kvm has a name that starts with Kvm.
add_test(NAME platform.seccomp COMMAND kvm_tests --gtest_brief=1 --gtest_filter=-Kvm*)
cordon_kvm_test(platform.kvm kvm $<TARGET_FILE:kvm_tests> --gtest_brief=1 --gtest_filter=Kvm*)
