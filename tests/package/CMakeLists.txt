add_test(NAME package
  COMMAND ${without_cgroups} ${CMAKE_CURRENT_SOURCE_DIR}/package.sh $<TARGET_FILE:cordon>)
set_tests_properties(package PROPERTIES TIMEOUT 300 SKIP_RETURN_CODE 77)
