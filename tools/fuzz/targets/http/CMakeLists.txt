cordon_fuzz_target(http cordon_http)
