foreach(script IN ITEMS config lifecycle pods)
  add_test(NAME containers.${script}
    COMMAND ${without_cgroups} ${CMAKE_CURRENT_SOURCE_DIR}/${script}.sh $<TARGET_FILE:cordon>)
  set_tests_properties(containers.${script} PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 600)
endforeach()
