#pragma once

#include "tools/fuzz/common/script/script.h"

namespace cordon::fuzz {

extern const Grammar kLayerGrammar;

}  // namespace cordon::fuzz
