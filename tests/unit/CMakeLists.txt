file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_executable(unit_tests ${sources})
# GoogleTest's macros are slow to optimize, and these tests do not need it.
target_compile_options(unit_tests PRIVATE -O0)
target_link_libraries(unit_tests PRIVATE cordon_base GTest::gmock GTest::gtest_main)
target_link_libraries(unit_tests PRIVATE cordon_gofer_client cordon_gofer_server)
target_link_libraries(unit_tests PRIVATE cordon_sentry cordon_native_host)
target_link_libraries(unit_tests PRIVATE cordon_seccomp_platform)
add_test(NAME unit COMMAND unit_tests --gtest_brief=1)
