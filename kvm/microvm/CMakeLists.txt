cordon_library(cordon_microvm_protocol DIRS protocol USES cordon_base)
cordon_library(cordon_microvm_monitor DIRS monitor
  USES cordon_base cordon_jail cordon_kvm_platform cordon_microvm_protocol cordon_platform)
cordon_seccomp_program(cordon_microvm_monitor monitor/policy.cpp cordon::microvm::kMonitorFilter)

add_subdirectory(shim)
cordon_library(cordon_microvm_client DIRS client
  USES cordon_base cordon_courier cordon_microvm_protocol cordon_microvm_shim cordon_native_host
       cordon_platform)

# For the program that the monitor loads. The linker needs the object ahead of every library.
cordon_library(cordon_microvm_shortcuts DIRS shortcuts
  USES cordon_microvm_protocol cordon_microvm_shim)
target_sources(cordon_microvm_shortcuts INTERFACE $<TARGET_OBJECTS:cordon_microvm_shortcuts>)
foreach(function IN ITEMS read write pread pwrite close sendmsg recvmsg poll epoll_ctl epoll_wait
                          timerfd_settime syscall)
  target_link_options(cordon_microvm_shortcuts INTERFACE LINKER:--wrap=${function})
endforeach()
