# lwIP's core, compiled from source with the options in netstack/lwip. The distributions' library has
# small windows, always checksums, and cannot be linked statically.

include(${CMAKE_CURRENT_LIST_DIR}/Sources.cmake)
cordon_find_source(lwip lwIP "2.1 or later" src/core/tcp.c)

set(lwip_sources def inet_chksum init ip mem memp netif pbuf tcp tcp_in tcp_out udp
    ipv4/icmp ipv4/ip4 ipv4/ip4_addr ipv6/icmp6 ipv6/ip6 ipv6/ip6_addr ipv6/nd6)
list(TRANSFORM lwip_sources REPLACE ".+" "${lwip_dir}/src/core/\\0.c")
add_library(lwip STATIC ${lwip_sources})
target_include_directories(lwip SYSTEM PUBLIC ${lwip_dir}/src/include)
target_include_directories(lwip PUBLIC ${PROJECT_SOURCE_DIR}/netstack/lwip/port)
target_link_libraries(lwip PRIVATE cordon_options)
# It gets our hardening, but is not ours to keep free of warnings.
target_compile_options(lwip PRIVATE -w)
