# cordon_library(NAME DIRS dir... [HEADERS file...] [USES library...])
#
# Makes a static library of the sources under DIRS. Its files may include their own headers and
# those of the libraries named in USES, and no others: the build fails on an include that points
# the wrong way.
function(cordon_library name)
  cmake_parse_arguments(arg "" "" "DIRS;HEADERS;USES" ${ARGN})
  set(files "")
  set(own "")
  foreach(dir IN LISTS arg_DIRS)
    cmake_path(ABSOLUTE_PATH dir NORMALIZE)
    file(GLOB_RECURSE found CONFIGURE_DEPENDS ${dir}/*.cpp ${dir}/*.h)
    list(APPEND files ${found})
    file(RELATIVE_PATH prefix ${PROJECT_SOURCE_DIR} ${dir})
    string(REGEX REPLACE "/$" "" prefix ${prefix})
    list(APPEND own ${prefix}/)
  endforeach()
  foreach(header IN LISTS arg_HEADERS)
    cmake_path(ABSOLUTE_PATH header NORMALIZE)
    list(APPEND files ${header})
    file(RELATIVE_PATH prefix ${PROJECT_SOURCE_DIR} ${header})
    list(APPEND own ${prefix})
  endforeach()

  set(allowed ${own})
  foreach(used IN LISTS arg_USES)
    get_target_property(prefixes ${used} CORDON_PREFIXES)
    list(APPEND allowed ${prefixes})
  endforeach()

  set(stamp ${CMAKE_CURRENT_BINARY_DIR}/${name}.layers)
  add_custom_command(OUTPUT ${stamp}
    COMMAND ${CMAKE_COMMAND} "-DFILES=${files}" "-DALLOWED=${allowed}" -DSTAMP=${stamp}
            -P ${PROJECT_SOURCE_DIR}/cmake/CheckIncludes.cmake
    DEPENDS ${files} ${PROJECT_SOURCE_DIR}/cmake/CheckIncludes.cmake
    COMMENT "Checking the includes of ${name}"
    VERBATIM)

  add_library(${name} STATIC ${files} ${stamp})
  set_target_properties(${name} PROPERTIES CORDON_PREFIXES "${own}" LINKER_LANGUAGE CXX)
  target_link_libraries(${name} PRIVATE cordon_options PUBLIC ${arg_USES})
endfunction()
