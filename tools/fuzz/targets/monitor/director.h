#pragma once

#include "platform/platform.h"

namespace cordon::fuzz {

// Makes the choices that the mocks leave to the input.
class Director {
 public:
  virtual ~Director() = default;

  // The call in progress has come to something slow, and holds no lock that another must wait for.
  virtual void let_others_run() = 0;
  virtual bool host_should_fail() = 0;
  // Whether another thread overwrites an argument as soon as the monitor has read it.
  virtual bool should_spoil_arguments() = 0;
  // Runs the current thread of the sentry up to its next call.
  virtual platform::Stop run_sentry(Registers& registers) = 0;
};

}  // namespace cordon::fuzz
