# cordon_app_tests(PREFIX [OPTION...]): one test for each program, run by `cordon do OPTION...`.
function(cordon_app_tests prefix)
  file(GLOB scripts CONFIGURE_DEPENDS ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/*.sh)
  list(JOIN ARGN " " options)
  foreach(script IN LISTS scripts)
    cmake_path(GET script STEM name)
    add_test(NAME ${prefix}/${name} COMMAND ${script})
    set_tests_properties(${prefix}/${name} PROPERTIES
      TIMEOUT 600 ENVIRONMENT "CORDON=$<TARGET_FILE:cordon>;CORDON_OPTIONS=${options}")
  endforeach()
endfunction()

cordon_app_tests(apps)
