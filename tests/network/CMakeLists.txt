set(tests)
foreach(script IN ITEMS ask bulk capture clients endings loopback names private proxy publish rules sites)
  add_test(NAME network.${script}
    COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/${script}.sh $<TARGET_FILE:cordon>)
  list(APPEND tests network.${script})
endforeach()

add_test(NAME network.as_user
  COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/as-user $<TARGET_FILE:cordon> names.sh publish.sh rules.sh)
set_tests_properties(${tests} network.as_user PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 600)

# Only the microVM changes how the sentry reaches its gateway.
set(scripts_on_kvm capture endings loopback publish)
set(scripts_on_microvm bulk capture clients endings loopback names publish rules sites)
foreach(tier IN LISTS vm_tiers)
  foreach(script IN LISTS scripts_on_${tier})
    cordon_kvm_test(network.${script}.${tier} ${tier}
      ${CMAKE_CURRENT_SOURCE_DIR}/${script}.sh $<TARGET_FILE:cordon-on-${tier}>)
  endforeach()
endforeach()
