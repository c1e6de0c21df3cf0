cordon_fuzz_library(fuzz_openings ${CMAKE_CURRENT_SOURCE_DIR})
