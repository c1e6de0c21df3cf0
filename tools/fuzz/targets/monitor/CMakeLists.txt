cordon_fuzz_target(monitor cordon_microvm_monitor)
# The host calls that could wait, or fill the host's memory: see mock_host.cpp.
foreach(function IN ITEMS poll epoll_wait timerfd_settime fallocate)
  target_link_options(fuzz_monitor INTERFACE LINKER:--wrap=${function})
endforeach()
