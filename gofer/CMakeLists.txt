cordon_library(cordon_gofer_protocol DIRS protocol USES cordon_base)
cordon_library(cordon_gofer_client DIRS client USES cordon_base cordon_gofer_protocol)
cordon_library(cordon_gofer_server DIRS server USES cordon_base cordon_jail cordon_gofer_protocol)
cordon_seccomp_program(cordon_gofer_server server/filter.cpp cordon::gofer::kFilter)
