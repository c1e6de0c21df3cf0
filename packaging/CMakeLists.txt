# What `cmake --install` puts beside the program, and the Debian package of it all.

find_program(CORDON_PYTHON python3 REQUIRED)
file(GLOB manual_sources CONFIGURE_DEPENDS manual/*.*)
set(made ${CMAKE_CURRENT_BINARY_DIR})
add_custom_command(OUTPUT cordon.1.gz cordon.bash cordon.fish cordon.zsh
  COMMAND ${CORDON_PYTHON} -B ${CMAKE_CURRENT_SOURCE_DIR}/manual/generate.py
          $<TARGET_FILE:cordon> ${made}
  DEPENDS cordon ${manual_sources}
  COMMENT "Writing the man page and the completions"
  VERBATIM)
add_custom_target(manual ALL DEPENDS cordon.1.gz cordon.bash cordon.fish cordon.zsh)

set(share ${CMAKE_INSTALL_DATADIR})
install(FILES ${made}/cordon.1.gz DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
install(FILES ${made}/cordon.bash DESTINATION ${share}/bash-completion/completions RENAME cordon)
install(FILES ${made}/cordon.fish DESTINATION ${share}/fish/vendor_completions.d)
install(FILES ${made}/cordon.zsh DESTINATION ${share}/zsh/site-functions RENAME _cordon)
install(FILES containerd.toml runtime-class.yaml DESTINATION ${share}/cordon)
install(FILES cordon.service DESTINATION lib/systemd/system)
install(FILES cordon.sysusers DESTINATION lib/sysusers.d RENAME cordon.conf)
install(FILES ${PROJECT_SOURCE_DIR}/README.md ${PROJECT_SOURCE_DIR}/SECURITY.md
        DESTINATION ${share}/doc/cordon)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/docs DESTINATION ${share}/doc/cordon)

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_NAME cordon)
set(CPACK_PACKAGE_CONTACT "The Cordon project" CACHE STRING "The package's Maintainer field")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "sandbox and OCI runtime with a kernel of its own")
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION
"Cordon runs untrusted x86-64 Linux programs on an application kernel, so that
none of their syscalls reaches the host. It can hold them with seccomp, with
KVM or in a microVM.

It runs a command from a shell, with no root, image or daemon, serves
sandboxes to agents through E2B's API and MCP, and runs containers for Docker,
Podman, containerd and Kubernetes.")
set(CPACK_DEBIAN_PACKAGE_SECTION admin)
set(CPACK_DEBIAN_PACKAGE_ARCHITECTURE amd64)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_PACKAGE_DIRECTORY ${PROJECT_BINARY_DIR})
set(CPACK_STRIP_FILES ON)
set(CPACK_PRE_BUILD_SCRIPTS ${CMAKE_CURRENT_SOURCE_DIR}/debian.cmake)
get_target_property(lwip_includes lwip INTERFACE_SYSTEM_INCLUDE_DIRECTORIES)
set(CPACK_CORDON_LWIP_LICENCE ${lwip_includes}/../../COPYING)
get_target_property(CPACK_CORDON_ZYDIS_LICENCE zydis CORDON_LICENCE)
set(CPACK_SOURCE_GENERATOR "") # An archive of the checkout would hold the build too.
include(CPack)
