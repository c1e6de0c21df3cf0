cordon_library(cordon_program DIRS . USES cordon_base cordon_sentry)
set_target_properties(cordon_program PROPERTIES CORDON_UNGUIDED ON CORDON_HOT ON)
