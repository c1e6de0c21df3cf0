guest_side_image(replay_guest ${CMAKE_CURRENT_SOURCE_DIR}/guest/guest.ld guest/guest.c)
target_compile_definitions(replay_guest PRIVATE _GNU_SOURCE)
target_link_options(replay_guest PRIVATE -static -Wl,-z,max-page-size=4096,-z,noexecstack)

cordon_library(cordon_replay DIRS .
  USES cordon_base cordon_control_protocol cordon_jail cordon_layer cordon_program cordon_sandbox
       cordon_sentry cordon_text)
cordon_seccomp_program(cordon_replay linux_policy.cpp cordon::replay::kLinuxFilter)
target_sources(cordon_replay PRIVATE guest/image.S)
add_dependencies(cordon_replay replay_guest)
set_source_files_properties(guest/image.S PROPERTIES
  COMPILE_DEFINITIONS "GUEST_FILE=\"$<TARGET_FILE:replay_guest>\""
  OBJECT_DEPENDS ${CMAKE_CURRENT_BINARY_DIR}/replay_guest)
# It runs once, for a person, and every sandbox maps it.
target_compile_options(cordon_replay PRIVATE $<$<CONFIG:Release>:-Os>)
