cordon_library(cordon_gateway_names DIRS . HEADERS ../sites/cursor.h
  USES cordon_base cordon_ip cordon_gateway_protocol cordon_gateway_policy)

# The parts of c-ares that call NSS, for the names of services, are its getaddrinfo and getnameinfo.
# Nothing here uses them, so they stay in the archive, and the static link would fail if they did not.
find_library(CARES_LIBRARY NAMES libcares.a libcares_static.a REQUIRED)
target_link_libraries(cordon_gateway_names PRIVATE ${CARES_LIBRARY})
# Later versions deprecate the only interface that 1.18 has.
target_compile_definitions(cordon_gateway_names PRIVATE CARES_NO_DEPRECATED CARES_STATICLIB)
