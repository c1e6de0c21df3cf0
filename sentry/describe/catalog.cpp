#include "sentry/describe/catalog.h"

#include "sentry/describe/definer.h"
#include "sentry/syscalls/table.h"

namespace cordon::describe {
namespace {

bool selects(const Signature& variant, const Call::Arguments& arguments) {
  for (size_t index = 0; index < variant.parameters.size(); ++index) {
    const Type& type = *variant.parameters[index].type;
    if (type.meaning != Type::Meaning::kFixed) continue;
    const std::optional<uint64_t>& given = arguments[index];
    if (!given || type.narrow(*given) != type.narrow(type.constants[0].value)) return false;
  }
  return true;
}

}  // namespace

const Signature& Call::signature_for(const Arguments& arguments) const {
  for (const Signature& variant : variants) {
    if (selects(variant, arguments)) return variant;
  }
  return usual;
}

Catalog::Catalog(void (*extend)(Definer&)) {
  Definer define(*this);
  define_file_types(define);
  define_process_types(define);
  define_delivered_signals(define);
  define_ipc_types(define);
  define_confinement_types(define);
  define_socket_types(define);
  define_netlink_types(define);
  for (const sentry::Syscall* row : sentry::SyscallTable().rows()) define.call(*row);
  define_file_variants(define);
  define_terminal_variants(define);
  define_process_variants(define);
  define_ipc_variants(define);
  define_confinement_variants(define);
  define_socket_variants(define);
  if (extend != nullptr) extend(define);
}

const Call* Catalog::find_call(int32_t number) const {
  const auto found = calls_.find(number);
  return found != calls_.end() ? &found->second : nullptr;
}

const Call* Catalog::find_call(std::string_view name) const {
  const auto found = calls_by_name_.find(name);
  return found != calls_by_name_.end() ? found->second : nullptr;
}

const Type* Catalog::find_type(std::string_view name) const {
  const auto found = types_by_name_.find(name);
  return found != types_by_name_.end() ? found->second : nullptr;
}

std::optional<uint64_t> Catalog::find_constant(std::string_view name) const {
  const auto found = constants_.find(name);
  return found != constants_.end() ? std::optional(found->second) : std::nullopt;
}

}  // namespace cordon::describe
