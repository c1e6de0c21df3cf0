add_executable(jail_tests cell_test.cpp filters_test.cpp)
target_compile_options(jail_tests PRIVATE -O0)
target_link_libraries(jail_tests PRIVATE cordon_sandbox GTest::gtest_main)
add_test(NAME isolation.jail COMMAND jail_tests --gtest_brief=1)

add_executable(without without.cpp)
target_link_libraries(without PRIVATE cordon_jail)

foreach(host IN ITEMS caller user no-namespaces no-landlock neither)
  add_test(NAME isolation.${host}
    COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/run ${host} $<TARGET_FILE:cordon>
            $<TARGET_FILE:without>)
  set_tests_properties(isolation.${host} PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 600)
endforeach()
