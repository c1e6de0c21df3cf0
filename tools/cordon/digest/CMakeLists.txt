cordon_library(cordon_digest DIRS . USES cordon_base)
find_library(CORDON_LIBMD NAMES libmd.a REQUIRED)
target_link_libraries(cordon_digest PRIVATE ${CORDON_LIBMD})
