cordon_fuzz_target(elf fuzz_machine)
