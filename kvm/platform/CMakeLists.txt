cordon_library(cordon_kvm_platform DIRS .
  USES cordon_base cordon_jail cordon_kvm_clock cordon_kvm_vm cordon_native_host cordon_platform)
