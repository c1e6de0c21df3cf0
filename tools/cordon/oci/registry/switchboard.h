#pragma once

#include <functional>
#include <list>
#include <map>

#include "platform/base/channel.h"
#include "tools/cordon/oci/registry/calls.h"
#include "tools/cordon/oci/registry/followers.h"

namespace cordon::oci {

// Serves a sandbox's control socket. To the launcher it is the sandbox, less the events that are
// about the commands of others.
class Switchboard final : public sandbox::Line {
 public:
  struct Tenant {
    control::ContainerId container{};
    control::CommandId first{};
    control::Command command;
  };

  // The launcher's own container.
  struct Owner {
    std::string id;
    Tenant tenant;
    // If there is none, its command is not held, and no other container may join.
    std::function<Outcome<void>()> before_start;
    std::function<void(const Allowance&)> on_update;
  };

  static Outcome<std::unique_ptr<Switchboard>> create(sandbox::Sandbox& sandbox, UniqueFd listener,
                                                      Owner owner);

  void signal(const control::SendSignal& request) override { sandbox_.signal(request); }
  void resize(const control::Resize& request) override { sandbox_.resize(request); }
  void hold(bool held) override { sandbox_.hold(held); }
  [[nodiscard]] int fd() const override { return epoll_.get(); }
  Outcome<std::optional<sandbox::Event>> next_event() override;

  // Once the sandbox has ended: hangs up on every caller, and waits for the owner's Followers.
  void close();

 private:
  struct Client {
    Channel channel;
    bool has_called = false;
    std::optional<control::CommandId> command;
    std::optional<control::ContainerId> own_container;  // If `command` is its first.
    std::optional<control::ContainerId> awaited_list;
  };
  // A call in hand.
  struct Request {
    Client& client;
    const std::string& id;
    std::vector<UniqueFd> fds;
  };
  // Nothing, if an event will be the answer.
  using Reply = Outcome<std::optional<call::Answer>>;

  Switchboard(sandbox::Sandbox& sandbox, UniqueFd listener, Owner owner);

  Result<void> watch(int fd);
  void serve();
  void accept_clients();
  Result<void> hear(Client& client);
  void dismiss(Client& client);
  void evict(control::ContainerId container);
  void note_follower(const Client& client, control::ContainerId container);
  // False if it is the launcher's.
  bool pass_on(const sandbox::Event& event);
  void tell_of_command(Client& client, const control::Event& event);

  Outcome<Tenant*> find(const std::string& id);
  Outcome<void> spawn(Request& request, control::ContainerId container, call::Exec& exec);
  Reply handle(Request& request, call::Exec& exec);
  Reply handle(Request& request, call::Join& join);
  Reply handle(Request& request, const call::Start& start);
  Reply handle(Request& request, const call::Describe& describe);
  Reply handle(Request& request, const call::Kill& kill);
  Reply handle(Request& request, const call::Pause& pause);
  Reply handle(Request& request, const call::List& list);
  Reply handle(Request& request, const Allowance& allowance);

  sandbox::Sandbox& sandbox_;
  UniqueFd listener_;
  UniqueFd epoll_;
  UniqueFd spare_;  // Lets a caller be turned away when there are no descriptors left.
  Owner owner_;
  std::map<std::string, Tenant> tenants_;
  std::list<Client> clients_;
  Followers followers_;
};

}  // namespace cordon::oci
