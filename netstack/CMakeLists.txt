cordon_library(cordon_ip DIRS ip USES cordon_base)
cordon_library(cordon_endpoints DIRS endpoints USES cordon_base cordon_ip)

include(${PROJECT_SOURCE_DIR}/cmake/Lwip.cmake)
cordon_library(cordon_lwip DIRS lwip USES cordon_base cordon_ip cordon_endpoints)
target_link_libraries(cordon_lwip PRIVATE lwip)
cordon_library(cordon_stack DIRS stack USES cordon_base cordon_ip cordon_endpoints cordon_lwip)
# Whoever uses the endpoints links the stack, and may include nothing of it.
target_link_libraries(cordon_endpoints INTERFACE cordon_stack)
cordon_library(cordon_packet DIRS packet USES cordon_base cordon_ip cordon_endpoints)

add_subdirectory(gateway/protocol)
add_subdirectory(gateway/link)
add_subdirectory(gateway/policy)
add_subdirectory(gateway/names)
add_subdirectory(gateway/sites)
add_subdirectory(gateway/server)
