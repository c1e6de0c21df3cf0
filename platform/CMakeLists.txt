cordon_library(cordon_base DIRS base)
cordon_library(cordon_platform HEADERS platform.h USES cordon_base)
cordon_library(cordon_jail DIRS jail USES cordon_base)
include(jail/Seccomp.cmake)
