add_subdirectory(clock)
add_subdirectory(vm)
add_subdirectory(platform)
add_subdirectory(microvm)
