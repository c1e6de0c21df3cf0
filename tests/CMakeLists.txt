find_package(GTest REQUIRED)

add_subdirectory(unit)
add_subdirectory(syscalls)
add_subdirectory(apps)
add_subdirectory(isolation)
add_subdirectory(cli)
