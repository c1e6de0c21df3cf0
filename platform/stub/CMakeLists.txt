# The code that runs inside guest address spaces: no library, no stack protector (the guest owns %fs)
# and no vector registers.
function(guest_side_image name script)
  add_executable(${name} ${ARGN})
  target_compile_options(${name} PRIVATE
    -O2 -fPIC -fno-sanitize=all -fno-stack-protector -fcf-protection=none -mno-sse -mno-mmx
    -mfsgsbase -fno-builtin -U_FORTIFY_SOURCE
    "$<$<COMPILE_LANGUAGE:CXX>:-Wconversion;-fno-exceptions>")
  target_link_options(${name} PRIVATE -fno-sanitize=all -nostdlib -s -T${script} -Wl,--build-id=none)
  set_target_properties(${name} PROPERTIES LINK_DEPENDS ${script} ENABLE_EXPORTS OFF)
endfunction()

# A vDSO, whose read_machine_clock (vdso.h) is in `source`.
function(vdso_image name source)
  set(here ${CMAKE_CURRENT_FUNCTION_LIST_DIR})
  guest_side_image(${name} ${here}/vdso.ld ${here}/vdso.cpp ${source})
  target_link_options(${name} PRIVATE
    -shared -Wl,-soname=linux-vdso.so.1,--hash-style=both,--no-undefined,-z,max-page-size=4096)
endfunction()

guest_side_image(stub ${CMAKE_CURRENT_SOURCE_DIR}/stub.ld control.S crossing.S guest_thread.cpp)
target_compile_options(stub PRIVATE -fvisibility=hidden)
target_link_options(stub PRIVATE -static)

vdso_image(vdso vdso_relay.cpp)

cordon_library(cordon_stub HEADERS handoff.h images.h layout.h pages.h vdso.h USES cordon_base)
target_sources(cordon_stub PRIVATE images.S)
add_dependencies(cordon_stub stub vdso)
set_source_files_properties(images.S PROPERTIES
  COMPILE_DEFINITIONS "STUB_FILE=\"$<TARGET_FILE:stub>\";VDSO_FILE=\"$<TARGET_FILE:vdso>\""
  OBJECT_DEPENDS "${CMAKE_CURRENT_BINARY_DIR}/stub;${CMAKE_CURRENT_BINARY_DIR}/vdso")
