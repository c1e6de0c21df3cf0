# Zydis's decoder, compiled from source, since the distributions' library cannot be linked statically.

include(${CMAKE_CURRENT_LIST_DIR}/Sources.cmake)
cordon_find_source(zydis Zydis "version 4" src/Decoder.c)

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
