add_executable(jail_tests cell_test.cpp filters_test.cpp vm_filters_test.cpp)
target_compile_options(jail_tests PRIVATE -O0)
target_link_libraries(jail_tests PRIVATE cordon_sandbox GTest::gtest_main)
add_test(NAME isolation.jail COMMAND jail_tests --gtest_brief=1)

add_executable(without without.cpp)
target_link_libraries(without PRIVATE cordon_jail)

add_executable(hostile hostile.cpp)
target_link_options(hostile PRIVATE -static -s)

add_executable(stand-in stand_in/attempts.cpp stand_in/main.cpp)
target_link_libraries(stand-in PRIVATE cordon_sandbox)

set(run ${without_cgroups} ${CMAKE_CURRENT_SOURCE_DIR}/run)
set(programs $<TARGET_FILE:cordon> $<TARGET_FILE:without> $<TARGET_FILE:hostile>
  $<TARGET_FILE:stand-in>)
foreach(host IN ITEMS caller user no-namespaces no-landlock neither)
  add_test(NAME isolation.${host} COMMAND ${run} seccomp ${host} ${programs})
  set_tests_properties(isolation.${host} PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 600)
  foreach(tier IN LISTS vm_tiers)
    cordon_kvm_test(isolation.${host}.${tier} ${tier} ${run} ${tier} ${host} ${programs})
  endforeach()
endforeach()

add_test(NAME isolation.churn COMMAND ${run} seccomp caller ${programs})
set_tests_properties(isolation.churn PROPERTIES
  TIMEOUT 900 COST 90 ENVIRONMENT "CASES=memory_flat;CHURN_PERCENT=100")

add_test(NAME isolation.device
  COMMAND ${without_cgroups} ${CMAKE_CURRENT_SOURCE_DIR}/device.sh $<TARGET_FILE:cordon>)
set_tests_properties(isolation.device PROPERTIES
  SKIP_RETURN_CODE 77 TIMEOUT 300 ENVIRONMENT WITHOUT=$<TARGET_FILE:without>)

add_test(NAME isolation.one-sentry
  COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/one-sentry $<TARGET_FILE:cordon_sentry>)
