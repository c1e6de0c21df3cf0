cordon_library(cordon_sentry DIRS . USES cordon_base cordon_platform)
