add_subdirectory(cgroup)
add_subdirectory(network)
