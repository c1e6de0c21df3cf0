#pragma once

#include "platform/base/bytes.h"

extern "C" const std::byte cordon_stub_start[], cordon_stub_end[];
extern "C" const std::byte cordon_vdso_start[], cordon_vdso_end[];

namespace cordon::stub {

inline Bytes code_image() { return {cordon_stub_start, cordon_stub_end}; }
inline Bytes vdso_image() { return {cordon_vdso_start, cordon_vdso_end}; }

}  // namespace cordon::stub
