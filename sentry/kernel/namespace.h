#pragma once

#include <memory>
#include <optional>
#include <string_view>

#include "platform/base/budget.h"

namespace cordon::sentry {

class Kernel;
struct UserNamespace;

// What the namespaces of every kind have.
struct Namespace {
  // The values are those of the CLONE_NEW* flags.
  enum class Kind : uint32_t {
    kMounts = 0x00020000,
    kCgroups = 0x02000000,
    kUts = 0x04000000,
    kIpc = 0x08000000,
    kUsers = 0x10000000,
    kPids = 0x20000000,
    kNetwork = 0x40000000,
  };
  // Of user and pid namespaces.
  static constexpr size_t kMaxDepth = 32;

  struct Origin {
    uint64_t id;
    std::shared_ptr<UserNamespace> owner;
    std::optional<Charge> charge;

    // For one that the launcher asks for, and for one that the guest does.
    static Origin outside(Kernel& kernel);
    static Result<Origin> inside(Kernel& kernel, std::shared_ptr<UserNamespace> owner,
                                 uint64_t size);
  };

  Namespace(Kind its_kind, Origin origin)
      : kind(its_kind),
        id(origin.id),
        owner(std::move(origin.owner)),
        charge_(std::move(origin.charge)) {}
  virtual ~Namespace() = default;

  // As /proc/PID/ns has it.
  [[nodiscard]] std::string_view kind_name() const;

  const Kind kind;
  const uint64_t id;
  // Where it takes a capability to change this one. Null only for the first user namespace.
  const std::shared_ptr<UserNamespace> owner;

 private:
  std::optional<Charge> charge_;
};

}  // namespace cordon::sentry
