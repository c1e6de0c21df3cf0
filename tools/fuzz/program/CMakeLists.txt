cordon_library(cordon_program DIRS . USES cordon_base cordon_sentry)
set_target_properties(cordon_program PROPERTIES CORDON_UNGUIDED ON CORDON_HOT ON)

file(GLOB runtime CONFIGURE_DEPENDS runtime/*.h)
target_sources(cordon_program PRIVATE runtime_text.S)
set_source_files_properties(runtime_text.S PROPERTIES OBJECT_DEPENDS "${runtime}")
