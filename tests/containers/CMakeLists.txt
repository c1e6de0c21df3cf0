foreach(script IN ITEMS config lifecycle pods)
  add_test(NAME containers.${script}
    COMMAND ${without_cgroups} ${CMAKE_CURRENT_SOURCE_DIR}/${script}.sh $<TARGET_FILE:cordon>)
  set_tests_properties(containers.${script} PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 600)
endforeach()

set(network ${without_cgroups} ${CMAKE_CURRENT_SOURCE_DIR}/network.sh $<TARGET_FILE:cordon>)
add_test(NAME containers.network COMMAND ${network})
set_tests_properties(containers.network PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 600)
foreach(tier IN LISTS vm_tiers)
  cordon_kvm_test(containers.network.${tier} ${tier} ${network} a_transfer ${tier})
endforeach()
