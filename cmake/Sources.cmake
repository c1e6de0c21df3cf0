include_guard()

# cordon_find_source(PACKAGE NAME VERSIONS FILE): sets PACKAGE_dir to a library's source, which has FILE.
# That is CORDON_PACKAGE_DIR, in capitals, or else the distribution's source package.
function(cordon_find_source package name versions file)
  string(TOUPPER CORDON_${package}_DIR option)
  set(${option} "" CACHE PATH "${name}'s source, ${versions}; by default the distribution's is fetched")
  set(directory ${${option}})
  if(NOT directory)
    set(directory ${PROJECT_SOURCE_DIR}/build/sources/${package}) # Every preset shares it.
    if(NOT EXISTS ${directory})
      message(NOTICE "Fetching the distribution's source package of ${name}")
      execute_process(COMMAND ${PROJECT_SOURCE_DIR}/tools/lib/fetch-source ${package} ${directory})
    endif()
  endif()
  if(NOT EXISTS ${directory}/${file})
    message(FATAL_ERROR "${name}'s source is not in ${directory}. Unpack a release of ${name}, ${versions}, "
                        "and run: cmake --preset default -D${option}=DIRECTORY")
  endif()
  set(${package}_dir ${directory} PARENT_SCOPE)
endfunction()
