# The layer and oci targets use these too.
add_subdirectory(../../common/scratch scratch)
add_subdirectory(../../common/script script)

cordon_fuzz_target(gofer cordon_gofer_server fuzz_scratch fuzz_script)
