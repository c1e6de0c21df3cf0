# Compiler settings shared by every target.

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS ON) # TRY is a statement expression.
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -g1")
set(CMAKE_CXX_FLAGS_DEBUG "-O0 -g1")
set(CMAKE_C_FLAGS_RELEASE ${CMAKE_CXX_FLAGS_RELEASE})
set(CMAKE_C_FLAGS_DEBUG ${CMAKE_CXX_FLAGS_DEBUG})

find_program(CCACHE ccache)
if(CCACHE)
  # Relative paths let several checkouts share one cache.
  set(CMAKE_CXX_COMPILER_LAUNCHER
      env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} CCACHE_NOHASHDIR=1 ${CCACHE})
endif()

include_directories(${PROJECT_SOURCE_DIR})
# Designated initializers leave fields to their defaults on purpose.
add_compile_options(-Wall -Wextra -Werror -Wno-missing-field-initializers)
if(CORDON_SANITIZE)
  add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all)
  add_link_options(-fsanitize=address,undefined)
endif()

# Warnings and hardening for everything that ships.
add_library(cordon_options INTERFACE)
target_compile_options(cordon_options INTERFACE
  -Wconversion -fPIE -fstack-protector-strong -fstack-clash-protection
  -ffunction-sections -fdata-sections)
target_compile_definitions(cordon_options INTERFACE
  _GLIBCXX_ASSERTIONS $<$<CONFIG:Release>:_FORTIFY_SOURCE=2>)

# What ships is also what guides the fuzzers, and what they report on. The depth of the stack would be
# noise, since the in-process machine has a stack for each task. Two properties of a target matter:
#
#   CORDON_UNGUIDED   it is the fuzzer's own code
#   CORDON_HOT        every program of syscalls spends its time there. That fuzzer knows the constants
#                     already, so comparisons are not traced. And UBSan leaves pointers to ASan, since
#                     checking them in every small function keeps those from being inlined.
if(CORDON_SANITIZE)
  # A list is named for what it holds, since the compiler cache does not look inside.
  function(cordon_write_list name)
    list(JOIN ARGN "\n" text)
    string(MD5 hash "${text}")
    file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/${name}-${hash} CONTENT "${text}\n")
    set(${name} ${name}-${hash} PARENT_SCOPE)
  endfunction()
  # Libraries' lines are not reported, and a container's growth is nothing new. Counting them would
  # take a sixth of a run's time.
  cordon_write_list(uncounted "!src:/usr/*")
  set(containers St6vector St12_Vector_base St8_Rb_tree St3map St5deque St11_Deque_base
    St10_Hashtable St7__cxx11 St16_Sp_counted_base St12__shared_ptr 3fmt)
  list(TRANSFORM containers REPLACE "(.+)" "fun:_ZN\\1*\nfun:_ZNK\\1*")
  cordon_write_list(unguiding ${containers})

  set(hot $<BOOL:$<TARGET_PROPERTY:CORDON_HOT>>)
  set(leave_pointers_to_asan -fno-sanitize=null,alignment,object-size,pointer-overflow)
  set(guidance -fsanitize=fuzzer-no-link -fno-sanitize-coverage=stack-depth
    $<${hot}:-fno-sanitize-coverage=trace-cmp> -fsanitize-coverage-ignorelist=${unguiding}
    -fprofile-instr-generate -fcoverage-mapping -fprofile-list=${uncounted})
  target_compile_options(cordon_options INTERFACE -O2 -fno-omit-frame-pointer -Wno-sign-conversion
    "$<$<NOT:$<BOOL:$<TARGET_PROPERTY:CORDON_UNGUIDED>>>:${guidance}>"
    $<${hot}:${leave_pointers_to_asan}>)
  target_link_options(cordon_options INTERFACE -fprofile-instr-generate)
endif()

# Zero every uninitialized variable, unless that makes this compiler corrupt initialized ones.
set(zero_locals -ftrivial-auto-var-init=zero)
if(NOT DEFINED CORDON_PADDING_CHECK)
  try_run(CORDON_PADDING_CHECK CORDON_PADDING_CHECK_BUILT
    ${PROJECT_BINARY_DIR} ${PROJECT_SOURCE_DIR}/cmake/padding_check.cpp
    COMPILE_DEFINITIONS -O2 ${zero_locals})
endif()
if(CORDON_PADDING_CHECK EQUAL 0)
  target_compile_options(cordon_options INTERFACE $<$<CONFIG:Release>:${zero_locals}>)
else()
  message(STATUS "Not using ${zero_locals}, which this compiler lacks or miscompiles")
endif()
# This gives the check a compile command, for the linter.
add_library(padding_check OBJECT cmake/padding_check.cpp)
