cordon_fuzz_target(syscalls fuzz_machine fuzz_mutate)
if(CORDON_SANITIZE)
  add_dependencies(fuzz-syscalls fuzz-print-c)
endif()
