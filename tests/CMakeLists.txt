find_package(GTest REQUIRED)

add_subdirectory(unit)
add_subdirectory(kvm)
# The rest test the shipped binary, which is static and confined, as a sanitized one cannot be.
if(CORDON_SANITIZE)
  return()
endif()

add_subdirectory(syscalls)
add_subdirectory(apps)
add_subdirectory(isolation)
add_subdirectory(cli)
add_subdirectory(network)
