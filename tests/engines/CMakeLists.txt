foreach(script IN ITEMS containerd cri docker podman rootless)
  add_test(NAME engines.${script}
    COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/${script}.sh $<TARGET_FILE:cordon>)
  set_tests_properties(engines.${script} PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 900)
endforeach()
