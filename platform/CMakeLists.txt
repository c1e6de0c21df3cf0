cordon_library(cordon_base DIRS base)
cordon_library(cordon_platform HEADERS platform.h reactor.h USES cordon_base)
cordon_library(cordon_jail DIRS jail USES cordon_base)
include(jail/Seccomp.cmake)

cordon_library(cordon_courier DIRS courier USES cordon_base cordon_platform)
cordon_library(cordon_native_host DIRS native USES cordon_base cordon_platform)

add_subdirectory(stub)
cordon_library(cordon_seccomp_platform DIRS seccomp
  USES cordon_base cordon_courier cordon_platform cordon_jail cordon_stub)
cordon_seccomp_program(cordon_seccomp_platform seccomp/policies/control_thread.cpp
                       cordon::platform::seccomp::kControlThreadFilter)
cordon_seccomp_program(cordon_seccomp_platform seccomp/policies/guest_thread.cpp
                       cordon::platform::seccomp::kGuestThreadFilter)
