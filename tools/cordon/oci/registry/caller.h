#pragma once

#include "tools/cordon/oci/registry/calls.h"
#include "tools/cordon/oci/registry/followers.h"
#include "tools/cordon/oci/registry/registry.h"

namespace cordon::oci {

// One connection to a sandbox's launcher. After Join or Exec it is the line to that command, and if
// the sandbox ends, the command is reported as killed.
class Caller final : public sandbox::Line {
 public:
  static constexpr int kPatienceMilliseconds = 60'000;

  // `launcher` is the entry of the sandbox's first container.
  static Outcome<Caller> connect(const Entry& launcher, int patience = kPatienceMilliseconds);

  // The descriptors in a call's Stdio are this process's.
  template <class Expected = call::Done>
  Outcome<Expected> ask(const std::string& container, call::Call::Body body) {
    call::Answer answer = TRY(exchange({container, std::move(body)}));
    if (auto* expected = std::get_if<Expected>(&answer)) return std::move(*expected);
    return Failure{"the sandbox's launcher gave the wrong kind of answer"};
  }

  void signal(const control::SendSignal& request) override { remark(request); }
  void resize(const control::Resize& request) override { remark(request); }
  // The launcher goes on while this process is stopped, and keeps the limits.
  void hold(bool /*held*/) override {}
  [[nodiscard]] int fd() const override { return channel_.fd(); }
  Outcome<std::optional<sandbox::Event>> next_event() override;

  Followers& followers() { return followers_; }

 private:
  explicit Caller(Channel channel) : channel_(std::move(channel)) {}

  Outcome<call::Answer> exchange(call::Call call);
  void remark(const call::Remark& remark) const;

  Channel channel_;
  Followers followers_;
};

// Whether that process runs the same file as this one, as far as can be told.
bool is_same_program(pid_t pid);

}  // namespace cordon::oci
