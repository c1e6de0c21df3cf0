// Where a program's functions start and end, by the tables that it carries for unwinding:
// .eh_frame_hdr, or Go's own.
#pragma once

#include "sentry/loader/elf.h"

namespace cordon::sentry {

// The function around `address`, in the ELF image whose header is mapped at `image`. `read` takes
// addresses. ENOENT if the tables are missing, are not as linkers write them, or leave it out.
Result<Range> find_function(Address image, Address address, ReadExactly read);

}  // namespace cordon::sentry
