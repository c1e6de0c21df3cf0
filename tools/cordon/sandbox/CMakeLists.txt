cordon_library(cordon_sandbox DIRS .
  USES cordon_base cordon_control_protocol cordon_endpoints
       cordon_gateway_policy cordon_gateway_protocol
       cordon_gateway_server cordon_gofer_server cordon_ip cordon_jail cordon_kvm_platform
       cordon_microvm_client cordon_microvm_monitor cordon_microvm_protocol cordon_microvm_shim
       cordon_native_host cordon_platform cordon_seccomp_platform cordon_sentry)
cordon_seccomp_program(cordon_sandbox sentry_policy.cpp cordon::sandbox::kSentryFilter)
cordon_seccomp_program(cordon_sandbox kvm_sentry_policy.cpp cordon::sandbox::kKvmSentryFilter)
