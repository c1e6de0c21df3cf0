cordon_library(cordon_kvm_vm DIRS . USES cordon_base cordon_platform)
target_sources(cordon_kvm_vm PRIVATE guarded_access.S ring0.S shortcut.S)
