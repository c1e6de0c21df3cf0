file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(syscall_tests ${sources})
# Thousands of assertions compile fastest with no optimization and no unwinding code.
target_compile_options(syscall_tests PRIVATE -O0 -g0 -fno-exceptions)
target_link_libraries(syscall_tests PRIVATE GTest::gtest)
add_test(NAME syscalls.linux COMMAND syscall_tests --gtest_brief=1)
