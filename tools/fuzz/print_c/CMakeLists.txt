cordon_fuzz_library(fuzz_print_c . cordon_program)
if(CORDON_SANITIZE)
  # The libraries count their lines, and would leave a profile in the current directory.
  target_compile_options(fuzz_print_c PRIVATE -fprofile-instr-generate=/dev/null)
  add_executable(fuzz-print-c)
  target_link_libraries(fuzz-print-c PRIVATE fuzz_print_c cordon_program)
  target_link_options(fuzz-print-c PRIVATE -fprofile-instr-generate)
  set_target_properties(fuzz-print-c PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
endif()
