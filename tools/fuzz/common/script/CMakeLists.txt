cordon_fuzz_library(fuzz_script ${CMAKE_CURRENT_SOURCE_DIR})
