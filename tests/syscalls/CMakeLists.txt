file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(syscall_tests ${sources})
# Thousands of assertions compile fastest with no optimization and no unwinding code.
target_compile_options(syscall_tests PRIVATE -O0 -g0 -fno-exceptions)
target_link_libraries(syscall_tests PRIVATE GTest::gtest)
add_test(NAME syscalls.linux COMMAND syscall_tests --gtest_brief=1)

set(in_cordon ${CMAKE_CURRENT_SOURCE_DIR}/in-cordon $<TARGET_FILE:cordon> $<TARGET_FILE:syscall_tests>)
add_test(NAME syscalls.root COMMAND ${in_cordon} tmpfs -u 0:0 --cap-add ALL)
add_test(NAME syscalls.user COMMAND ${in_cordon} tmpfs -u 1000:1000)
add_test(NAME syscalls.cow COMMAND ${in_cordon} cow)
add_test(NAME syscalls.rw COMMAND ${in_cordon} rw)
add_test(NAME syscalls.table COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check-table $<TARGET_FILE:cordon>)
# Older hosts check each new stub in another way.
add_test(NAME syscalls.older-host COMMAND without pidfd-info ${in_cordon} tmpfs)

foreach(tier IN LISTS vm_tiers)
  set(on_tier --isolation ${tier})
  cordon_kvm_test(syscalls.root.${tier} ${tier} ${in_cordon} tmpfs ${on_tier} -u 0:0 --cap-add ALL)
  cordon_kvm_test(syscalls.user.${tier} ${tier} ${in_cordon} tmpfs ${on_tier} -u 1000:1000)
  cordon_kvm_test(syscalls.cow.${tier} ${tier} ${in_cordon} cow ${on_tier})
  cordon_kvm_test(syscalls.rw.${tier} ${tier} ${in_cordon} rw ${on_tier})
endforeach()
