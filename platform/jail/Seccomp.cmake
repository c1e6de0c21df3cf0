# Seccomp programs are compiled during the build, so libseccomp is no part of the shipped binary.

# Moves FILE out of TARGET, which may have found it by globbing.
function(cordon_disown_source target file)
  get_target_property(sources ${target} SOURCES)
  list(REMOVE_ITEM sources ${file})
  set_target_properties(${target} PROPERTIES SOURCES "${sources}")
endfunction()

# cordon_seccomp_program(TARGET POLICY_FILE NAMESPACE::SYMBOL)
#
# Compiles the policy in POLICY_FILE (see policy.h), and adds to TARGET the definition of
#   extern const cordon::jail::Program SYMBOL;
# Call it in the directory that made TARGET.
function(cordon_seccomp_program target policy symbol)
  cmake_path(ABSOLUTE_PATH policy NORMALIZE)
  cmake_path(GET policy STEM stem)
  set(generator compile_${target}_${stem})
  set(output ${CMAKE_CURRENT_BINARY_DIR}/${target}_${stem}_program.cpp)

  cordon_disown_source(${target} ${policy})
  add_executable(${generator} ${policy})
  target_link_libraries(${generator} PRIVATE cordon_options cordon_policy_compiler)
  add_custom_command(OUTPUT ${output}
    COMMAND ${generator} ${symbol} ${output}
    DEPENDS ${generator}
    COMMENT "Compiling the seccomp policy ${stem}"
    VERBATIM)
  target_sources(${target} PRIVATE ${output})
endfunction()

find_library(SECCOMP_LIBRARY seccomp REQUIRED)
cordon_disown_source(cordon_jail ${CMAKE_CURRENT_LIST_DIR}/compile_policy.cpp)
add_library(cordon_policy_compiler STATIC ${CMAKE_CURRENT_LIST_DIR}/compile_policy.cpp)
target_link_libraries(cordon_policy_compiler PRIVATE cordon_options cordon_base ${SECCOMP_LIBRARY})
