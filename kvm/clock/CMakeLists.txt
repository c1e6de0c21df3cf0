cordon_library(cordon_kvm_clock DIRS . USES cordon_base cordon_platform)
