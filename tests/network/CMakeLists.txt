set(tests)
foreach(script IN ITEMS bulk clients endings loopback names private proxy publish rules sites)
  add_test(NAME network.${script}
    COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/${script}.sh $<TARGET_FILE:cordon>)
  list(APPEND tests network.${script})
endforeach()

add_test(NAME network.as_user
  COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/as-user $<TARGET_FILE:cordon> names.sh publish.sh rules.sh)
set_tests_properties(${tests} network.as_user PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 600)
