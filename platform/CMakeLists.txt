cordon_library(cordon_base DIRS base)
