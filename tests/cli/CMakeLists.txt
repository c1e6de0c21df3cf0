set(on_every_tier audit files host_files host_streams layers network process replay sharing
  strace streams)
foreach(script IN ITEMS apply commands install ltp-runner policy ${on_every_tier})
  add_test(NAME cli.${script}
    COMMAND ${without_cgroups} ${CMAKE_CURRENT_SOURCE_DIR}/${script}.sh $<TARGET_FILE:cordon>)
  set_tests_properties(cli.${script} PROPERTIES TIMEOUT 300)
endforeach()
set_tests_properties(cli.network PROPERTIES SKIP_RETURN_CODE 77)

add_executable(cli_tests review_test.cpp terminal_test.cpp socket_test.cpp)
target_compile_options(cli_tests PRIVATE -O0)
target_compile_definitions(cli_tests PRIVATE CORDON_PATH="$<TARGET_FILE:cordon>")
target_link_libraries(cli_tests PRIVATE cordon_base GTest::gmock GTest::gtest_main)
add_test(NAME cli.terminals_and_sockets COMMAND cli_tests --gtest_brief=1)
set_tests_properties(cli.terminals_and_sockets PROPERTIES TIMEOUT 300)

cordon_kvm_test(cli.tiers "${vm_tiers}"
  ${without_cgroups} ${CMAKE_CURRENT_SOURCE_DIR}/tiers.sh $<TARGET_FILE:cordon>)
foreach(tier IN LISTS vm_tiers)
  set(stand_in $<TARGET_FILE:cordon-on-${tier}>)
  foreach(script IN LISTS on_every_tier)
    cordon_kvm_test(cli.${script}.${tier} ${tier}
      ${without_cgroups} ${CMAKE_CURRENT_SOURCE_DIR}/${script}.sh ${stand_in})
  endforeach()
  cordon_kvm_test(cli.terminals_and_sockets.${tier} ${tier}
    env CORDON=${stand_in} $<TARGET_FILE:cli_tests> --gtest_brief=1)
endforeach()
