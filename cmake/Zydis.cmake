# Zydis's decoder, compiled from source, since the distributions' library cannot be linked statically.

set(CORDON_ZYDIS_DIR "" CACHE PATH "Zydis's source, 4.0 or 4.1; by default the distribution's is fetched")
set(zydis_dir ${CORDON_ZYDIS_DIR})
if(NOT zydis_dir)
  set(zydis_dir ${PROJECT_SOURCE_DIR}/build/sources/zydis) # Every preset shares it.
  if(NOT EXISTS ${zydis_dir})
    message(NOTICE "Fetching the distribution's source package of Zydis")
    execute_process(COMMAND ${PROJECT_SOURCE_DIR}/tools/lib/fetch-source zydis ${zydis_dir})
  endif()
endif()
if(NOT EXISTS ${zydis_dir}/src/Decoder.c)
  message(FATAL_ERROR "Zydis's source is not in ${zydis_dir}. Unpack a release of Zydis 4, "
                      "and run: cmake --preset default -DCORDON_ZYDIS_DIR=DIRECTORY")
endif()

add_library(zydis STATIC ${zydis_dir}/src/Decoder.c ${zydis_dir}/src/DecoderData.c
  ${zydis_dir}/src/SharedData.c)
target_include_directories(zydis SYSTEM PUBLIC ${zydis_dir}/include
  ${zydis_dir}/dependencies/zycore/include PRIVATE ${zydis_dir}/src)
# Lengths, mnemonics and distances are all that is wanted of it.
target_compile_definitions(zydis PUBLIC ZYDIS_STATIC_BUILD ZYCORE_STATIC_BUILD ZYDIS_MINIMAL_MODE
  ZYDIS_DISABLE_KNC ZYDIS_DISABLE_ENCODER ZYDIS_DISABLE_FORMATTER PRIVATE NDEBUG)
target_link_libraries(zydis PRIVATE cordon_options)
target_compile_options(zydis PRIVATE -w)
set_target_properties(zydis PROPERTIES CORDON_UNGUIDED ON CORDON_LICENCE ${zydis_dir}/LICENSE)
