# CPack runs this on the installed tree, before packing it.

set(share ${CPACK_TEMPORARY_DIRECTORY}/usr/share)

# Debian's zsh looks for site-functions only under /usr/local.
file(RENAME ${share}/zsh/site-functions ${share}/zsh/vendor-completions)

# The program is linked statically, so the notices of its libraries go with it. Boost asks for none.
set(licences ${share}/doc/cordon/licences)
file(MAKE_DIRECTORY ${licences})
file(COPY_FILE ${CPACK_CORDON_LWIP_LICENCE} ${licences}/lwip)
file(COPY_FILE ${CPACK_CORDON_ZYDIS_LICENCE} ${licences}/zydis)
foreach(package IN ITEMS libc-ares-dev libc6-dev libcli11-dev libfmt-dev libmd-dev libstdc++6
                         libtomlplusplus-dev nlohmann-json3-dev zlib1g-dev)
  if(EXISTS /usr/share/doc/${package}/copyright)
    file(COPY_FILE /usr/share/doc/${package}/copyright ${licences}/${package})
  endif()
endforeach()

# Whatever the builder's umask is.
execute_process(COMMAND chmod -R u=rwX,go=rX ${CPACK_TEMPORARY_DIRECTORY}/usr
  COMMAND_ERROR_IS_FATAL ANY)
