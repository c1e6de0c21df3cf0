cordon_library(cordon_kvm_vm DIRS . USES cordon_base cordon_platform)
