# lwIP's core, compiled from source with the options in netstack/lwip. The distributions' library has
# small windows, always checksums, and cannot be linked statically.

set(CORDON_LWIP_DIR "" CACHE PATH "lwIP's source, 2.1 or later; by default the distribution's is fetched")
set(lwip_dir ${CORDON_LWIP_DIR})
if(NOT lwip_dir)
  set(lwip_dir ${PROJECT_SOURCE_DIR}/build/sources/lwip) # Every preset shares it.
  if(NOT EXISTS ${lwip_dir})
    message(NOTICE "Fetching the distribution's source package of lwIP")
    execute_process(COMMAND ${PROJECT_SOURCE_DIR}/tools/lib/fetch-source lwip ${lwip_dir})
  endif()
endif()
if(NOT EXISTS ${lwip_dir}/src/core/tcp.c)
  message(FATAL_ERROR "lwIP's source is not in ${lwip_dir}. Unpack a release of lwIP, 2.1 or later, "
                      "and run: cmake --preset default -DCORDON_LWIP_DIR=DIRECTORY")
endif()

set(lwip_sources def inet_chksum init ip mem memp netif pbuf tcp tcp_in tcp_out udp
    ipv4/icmp ipv4/ip4 ipv4/ip4_addr ipv6/icmp6 ipv6/ip6 ipv6/ip6_addr ipv6/nd6)
list(TRANSFORM lwip_sources REPLACE ".+" "${lwip_dir}/src/core/\\0.c")
add_library(lwip STATIC ${lwip_sources})
target_include_directories(lwip SYSTEM PUBLIC ${lwip_dir}/src/include)
target_include_directories(lwip PUBLIC ${PROJECT_SOURCE_DIR}/netstack/lwip/port)
target_link_libraries(lwip PRIVATE cordon_options)
# It gets our hardening, but is not ours to keep free of warnings.
target_compile_options(lwip PRIVATE -w)
