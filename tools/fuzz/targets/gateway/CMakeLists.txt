cordon_fuzz_target(gateway cordon_gateway_server fuzz_openings)
if(CORDON_SANITIZE)
  # See host.cpp. The last is std::chrono::steady_clock::now.
  foreach(function socket connect accept4 getsockopt setsockopt recvfrom recvmsg epoll_wait poll
          timerfd_create timerfd_settime clock_gettime _ZNSt6chrono3_V212steady_clock3nowEv)
    target_link_options(fuzz-gateway PRIVATE LINKER:--wrap=${function})
  endforeach()
endif()
