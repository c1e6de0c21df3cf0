file(GLOB scripts CONFIGURE_DEPENDS *.sh)
set(cordon CORDON=$<TARGET_FILE:cordon>)
foreach(script IN LISTS scripts)
  cmake_path(GET script STEM name)
  add_test(NAME apps/${name} COMMAND ${script})
  set_tests_properties(apps/${name} PROPERTIES TIMEOUT 600 ENVIRONMENT "${cordon};CORDON_OPTIONS=")
  foreach(tier IN LISTS vm_tiers)
    cordon_kvm_test(apps/${name}.${tier} ${tier}
      env ${cordon} CORDON_OPTIONS=--isolation=${tier} ${script})
  endforeach()
endforeach()

# `tools/test --slow` installs what these need, and asks ctest for their configuration.
file(GLOB slow_scripts CONFIGURE_DEPENDS slow/*.sh)
foreach(script IN LISTS slow_scripts)
  cmake_path(GET script STEM name)
  add_test(NAME apps/slow/${name} COMMAND env ${cordon} CORDON_OPTIONS= ${script} CONFIGURATIONS slow)
  foreach(tier IN LISTS vm_tiers)
    cordon_kvm_test(apps/slow/${name}.${tier} ${tier}
      env ${cordon} CORDON_OPTIONS=--isolation=${tier} ${script} CONFIGURATIONS slow)
  endforeach()
endforeach()
