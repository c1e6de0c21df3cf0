// The tools that `cordon mcp` offers.
#pragma once

#include "tools/cordon/guest/interpreter.h"
#include "tools/cordon/layer/layer.h"
#include "tools/cordon/mcp/transcript.h"

namespace cordon::mcp {

// Any number of threads may call them at once.
class Tools {
 public:
  // `layer` is null if the sandbox's changes are not kept.
  Tools(const guest::Actor& actor, const layer::Layer* layer);

  // For tools/list.
  static oci::Json descriptions();
  // Nothing if there is no such tool. It gives up once `cancelled` polls ready.
  std::optional<oci::Json> call(std::string_view name, const oci::Field& arguments,
                                pollfd cancelled);

 private:
  struct Call {
    const oci::Field& arguments;
    pollfd cancelled;
    Transcript transcript;

    // These two spoil the arguments if need be.
    [[nodiscard]] std::string required(const std::string& name) const;
    [[nodiscard]] guest::Deadline deadline() const;
    [[nodiscard]] guest::Answer<void> check() const {
      return guest::or_invalid(arguments.verdict());
    }
  };

  std::optional<guest::Answer<void>> dispatch(std::string_view name, Call& call);
  guest::Answer<void> run_command(Call& call) const;
  guest::Answer<void> run_code(Call& call);
  guest::Answer<void> read_file(Call& call) const;
  guest::Answer<void> write_file(Call& call) const;
  guest::Answer<void> list_directory(Call& call) const;
  guest::Answer<void> diff(Call& call) const;

  const guest::Actor actor_;
  const layer::Layer* layer_;
  std::map<guest::Language, guest::Interpreter> interpreters_;
};

}  // namespace cordon::mcp
