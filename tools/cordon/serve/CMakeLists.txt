find_library(CORDON_ZLIB NAMES libz.a REQUIRED)

cordon_library(cordon_http DIRS http USES cordon_base cordon_guest cordon_ip cordon_text)
target_link_libraries(cordon_http PRIVATE ${CORDON_ZLIB})
cordon_library(cordon_fleet DIRS fleet
  USES cordon_base cordon_cli cordon_digest cordon_gateway_policy cordon_guest cordon_layer
       cordon_oci_json cordon_text)
cordon_library(cordon_serve DIRS api
  USES cordon_base cordon_cli cordon_digest cordon_fleet cordon_guest cordon_http cordon_oci_json
       cordon_relay cordon_text)
# They wait far more than they compute, and every sandbox maps them.
foreach(library cordon_http cordon_fleet cordon_serve)
  target_compile_options(${library} PRIVATE $<$<CONFIG:Release>:-Os>)
endforeach()
