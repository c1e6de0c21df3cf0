cordon_fuzz_library(fuzz_scratch ${CMAKE_CURRENT_SOURCE_DIR} cordon_jail)
# See confinement.cpp.
target_link_options(fuzz_scratch INTERFACE LINKER:--wrap=fopen)
