#pragma once

#include <memory>

#include "kvm/clock/host/forecaster.h"

namespace cordon::kvm {

// What create_clock_host makes when it can use the time-stamp counter, for any counter.
std::unique_ptr<platform::Host> create_counting_host(std::unique_ptr<platform::Host> native,
                                                     ClockPage& page, Counter counter);

}  // namespace cordon::kvm
