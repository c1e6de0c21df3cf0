cordon_library(cordon_ip DIRS ip USES cordon_base)
cordon_library(cordon_endpoints DIRS endpoints USES cordon_base cordon_ip)

add_subdirectory(gateway/protocol)
add_subdirectory(gateway/link)
add_subdirectory(gateway/policy)
add_subdirectory(gateway/names)
add_subdirectory(gateway/sites)
add_subdirectory(gateway/server)
