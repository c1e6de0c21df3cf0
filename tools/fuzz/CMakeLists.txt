add_custom_target(fuzzers)

# cordon_fuzz_library(NAME DIRECTORY [LIBRARY...]): code of the kit. It has the sanitizers, but does
# not guide the fuzzer or count in its report. Every preset compiles it, for the linter's sake.
function(cordon_fuzz_library name directory)
  file(GLOB sources CONFIGURE_DEPENDS ${directory}/*.cpp)
  add_library(${name} OBJECT ${sources})
  target_compile_definitions(${name} PRIVATE _GLIBCXX_ASSERTIONS)
  if(CORDON_SANITIZE)
    target_compile_options(${name} PRIVATE -O1 -fno-omit-frame-pointer)
  else()
    target_compile_options(${name} PRIVATE -O0 -Wconversion)
  endif()
  target_link_libraries(${name} PUBLIC cordon_base ${ARGN})
endfunction()

# cordon_fuzz_target(NAME [LIBRARY...]): builds targets/NAME into fuzz-NAME, for `run NAME`.
function(cordon_fuzz_target name)
  cordon_fuzz_library(fuzz_${name} ${CMAKE_CURRENT_SOURCE_DIR} ${ARGN})
  if(NOT CORDON_SANITIZE)
    return()
  endif()
  add_executable(fuzz-${name})
  target_link_libraries(fuzz-${name} PRIVATE fuzz_${name} ${ARGN})
  target_link_options(fuzz-${name} PRIVATE -fsanitize=fuzzer -fprofile-instr-generate)
  set_target_properties(fuzz-${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
  add_dependencies(fuzzers fuzz-${name})
endfunction()

add_subdirectory(program)
cordon_fuzz_library(fuzz_machine machine cordon_program)
cordon_fuzz_library(fuzz_mutate mutate cordon_program)

file(GLOB targets CONFIGURE_DEPENDS targets/*/CMakeLists.txt)
foreach(target IN LISTS targets)
  cmake_path(GET target PARENT_PATH directory)
  add_subdirectory(${directory})
endforeach()
