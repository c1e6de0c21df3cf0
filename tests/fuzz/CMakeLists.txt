# Each target replays its kept corpus and past findings, and then runs briefly from a fixed seed.
file(GLOB targets CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/tools/fuzz/targets/*/settings)
foreach(target IN LISTS targets)
  cmake_path(GET target PARENT_PATH directory)
  cmake_path(GET directory FILENAME name)
  add_test(NAME fuzz.${name} COMMAND ${PROJECT_SOURCE_DIR}/tools/fuzz/run ${name} --check --no-build)
  set_tests_properties(fuzz.${name} PROPERTIES TIMEOUT 900)
endforeach()

add_test(NAME fuzz.runner COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/runner.sh ${PROJECT_SOURCE_DIR}/tools/fuzz/run)
set_tests_properties(fuzz.runner PROPERTIES TIMEOUT 900)
