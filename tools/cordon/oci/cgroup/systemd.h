// Requests to systemd, made by running busctl, since there is no static libsystemd to link.
#pragma once

#include <string>
#include <vector>

#include "platform/base/result.h"
#include "tools/cordon/oci/cgroup/unit_properties.h"

namespace cordon::oci {

// The system's service manager, or the user's.
class ServiceManager {
 public:
  explicit ServiceManager(bool is_users) : is_users_(is_users) {}
  // The one that the caller may ask for units.
  static Outcome<ServiceManager> find();

  [[nodiscard]] bool is_users() const { return is_users_; }
  // Where in a hierarchy its slices are. Empty for the top.
  [[nodiscard]] Outcome<std::string> cgroup() const;
  [[nodiscard]] Outcome<bool> has(const std::string& unit) const;

  // Asks for a delegated scope with this process in it. The move comes a little later.
  Outcome<void> start_scope(const std::string& unit, std::vector<UnitProperty> properties) const;
  // Moves this process to a scope that is running.
  Outcome<void> attach(const std::string& unit) const;
  Outcome<void> set(const std::string& unit, const std::vector<UnitProperty>& properties) const;
  // Returns once it is gone. It may be gone already.
  Outcome<void> stop(const std::string& unit) const;

 private:
  Outcome<std::string> ask(const char* verb, const std::vector<std::string>& words) const;

  bool is_users_;
};

}  // namespace cordon::oci
