add_executable(bench_micro micro.cpp)
add_executable(bench_tcp tcp.cpp)
add_executable(bench_driver driver.cpp processes.cpp)
# A fork costs more for each library that is mapped, so `micro` is kept like a plain C program.
target_link_options(bench_micro PRIVATE -static-libstdc++ -static-libgcc -Wl,--gc-sections)
target_link_libraries(bench_micro PRIVATE cordon_options cordon_base)
target_link_libraries(bench_tcp PRIVATE cordon_options cordon_base)
target_link_libraries(bench_driver PRIVATE cordon_options cordon_base)
