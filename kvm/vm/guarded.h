// Touching the VM's memory from the host. A page of a file can vanish at any time, if the file is
// cut short or its disk fails, and then the host raises SIGBUS. These survive that.
#pragma once

#include "platform/base/bytes.h"
#include "platform/base/result.h"

namespace cordon::kvm::guarded {

void install_handler();

// Returns how many bytes were copied.
size_t copy(std::byte* to, const std::byte* from, size_t size);
// EFAULT if the page is gone, as for `touch`.
Result<bool> compare_exchange(std::byte* word, uint32_t expected, uint32_t desired);
// Has the host bring the page in. Its contents do not change.
Result<void> touch(std::byte* page, bool for_writing);

}  // namespace cordon::kvm::guarded
