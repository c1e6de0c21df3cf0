cordon_library(cordon_gateway_names DIRS .
  USES cordon_base cordon_ip cordon_gateway_protocol cordon_gateway_policy)

find_library(CARES_LIBRARY NAMES libcares.a libcares_static.a REQUIRED)
target_link_libraries(cordon_gateway_names PRIVATE ${CARES_LIBRARY})
# Later versions deprecate the only interface that 1.18 has.
target_compile_definitions(cordon_gateway_names PRIVATE CARES_NO_DEPRECATED CARES_STATICLIB)

# See no_services.cpp. The linker would be past this library before c-ares asked for them.
foreach(function getservbyname getservbyname_r getservbyport_r)
  target_link_options(cordon_gateway_names INTERFACE
    LINKER:--wrap=${function},--undefined=__wrap_${function})
endforeach()
