cmake_minimum_required(VERSION 3.22)
project(Cordon VERSION 0.1.0 LANGUAGES C CXX ASM)

option(CORDON_SANITIZE "Build the unit tests with ASan and UBSan" OFF)
option(CORDON_TESTS "Build the tests and the benchmarks" ON)

include(GNUInstallDirs)
include(cmake/Toolchain.cmake)
include(cmake/Layers.cmake)

add_subdirectory(platform)
add_subdirectory(kvm)
add_subdirectory(gofer)
add_subdirectory(netstack)
add_subdirectory(sentry)
add_subdirectory(tools/cordon)

if(CORDON_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(tools/bench)
endif()
