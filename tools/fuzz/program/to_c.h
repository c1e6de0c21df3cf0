// A program as a stand-alone C reproducer.
#pragma once

#include "tools/fuzz/program/program.h"

namespace cordon::program {

// One file, for `cc -static` and then `cordon do`. It fails as lay_out does.
Outcome<std::string> to_c(const Program& program);

}  // namespace cordon::program
