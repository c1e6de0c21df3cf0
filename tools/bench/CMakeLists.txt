add_executable(bench_compute compute.cpp)
add_executable(bench_growth growth.cpp)
add_executable(bench_micro micro.cpp)
add_executable(bench_tcp tcp.cpp)
add_executable(bench_driver
  chart.cpp driver.cpp floor.cpp measure.cpp nest.cpp options.cpp processes.cpp rows.cpp runtimes.cpp
  sandboxes.cpp table.cpp watchdog.cpp)
target_link_libraries(bench_driver PRIVATE cordon_jail cordon_kvm_vm)
# A fork costs more for each library that is mapped, so `micro` is kept like a plain C program.
target_link_options(bench_micro PRIVATE -static-libstdc++ -static-libgcc -Wl,--gc-sections)
foreach(program IN ITEMS bench_compute bench_growth bench_micro bench_tcp bench_driver)
  target_link_libraries(${program} PRIVATE cordon_options cordon_base)
endforeach()
