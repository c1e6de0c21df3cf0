// How types and sub-tables are written down. A field or a parameter is NAME:TYPE, or only NAME if a
// type has that name. A type has no spaces, and is one of:
//
//   i8 … u64, be16, be32     an integer; x8 … x64 are shown in hexadecimal
//   string, data             text that ends in NUL; bytes whose length is given elsewhere
//   NAME, NAME/2             one defined earlier; the same integer in two bytes
//   in(T), out(T), inout(T)  a pointer, and which way the kernel copies
//   T[4], T[]                an array; pad[4] is padding, and string[16] a field of text
//   A|B                      either; a struct's first fixed field tells them apart
//   T=AF_INET                an integer of one value
//   T=size(F), T=count(F)    the length of a neighbour F; size() is that of the struct itself
//
// A mistake here fails a CHECK, and so every test that makes a Catalog.
#pragma once

#include <concepts>
#include <initializer_list>

#include "sentry/describe/catalog.h"

// Constants with their names: NAMED(O_CREAT, O_EXCL).
#define NAMED(...) (::cordon::describe::Names{#__VA_ARGS__, {__VA_ARGS__}}.list())

namespace cordon::sentry {
struct Syscall;
}

namespace cordon::describe {

using Constants = std::vector<Constant>;

struct Names {
  struct Number {
    template <class T>
    constexpr Number(T number) : value(static_cast<uint64_t>(number)) {}
    uint64_t value;
  };

  std::string_view spelling;
  std::initializer_list<Number> numbers;

  [[nodiscard]] Constants list() const;
};

class Definer {
 public:
  explicit Definer(Catalog& catalog);

  // These make integers. `heading` is NAME:TYPE, or a name alone for 32 bits.
  void choice(std::string_view heading, Constants constants, Type::Role role = Type::Role::kNone);
  void flags(std::string_view heading, Constants constants, uint64_t choice_mask = 0);
  void mode(std::string_view heading, Constants file_types);
  void signals(std::string_view heading);
  // If its type is a resource, this is one sort of that.
  void resource(std::string_view heading, Constants stand_ins = {});
  // Gives a type another name, by which the fuzzer can know good values for it.
  void alias(std::string_view heading, Type::Role role = Type::Role::kNone);
  // Name it as the handlers' C++ type is named, and In<T> and Out<T> find it.
  void structure(std::string_view name, std::string_view fields, size_t alignment = 1);
  // For names that only fixed values use.
  void constants(const Constants& constants);

  void call(const sentry::Syscall& row);
  void call(int32_t number, std::string_view name, std::string_view parameters);
  void use(std::string_view call, std::string_view parameter, Field::Use use);
  // Adds to the sub-table of `call`, once for each of `selectors`. `changes` gives some of its
  // parameters, or its "result", new types. There NAME=% fixes one at the selector, and -NAME says
  // that the kernel ignores it.
  void variants(std::string_view call, std::string_view changes, const Constants& selectors);

 private:
  const Type* keep(Type type);
  void publish(Type type);
  Type integer(std::string_view heading, Type::Meaning meaning, Constants constants);
  const Type* parse(std::string_view text);
  const Type* parse_array(std::string_view element, std::string_view count);
  const Type* parse_bound(const Type& base, std::string_view value);
  Field parse_field(std::string_view text);
  void change(Signature& variant, std::string_view word, const Constant& selector);
  const Type* derive(const sentry::Syscall& row, size_t index, const std::vector<Field>& earlier,
                     std::string_view name);
  const Type* pointee(const sentry::Syscall& row, size_t index);

  Catalog& catalog_;
  std::unordered_map<std::string, const Type*> parsed_;
};

void define_file_types(Definer& define);
void define_process_types(Definer& define);
void define_delivered_signals(Definer& define);
void define_ipc_types(Definer& define);
void define_confinement_types(Definer& define);
void define_socket_types(Definer& define);
void define_netlink_types(Definer& define);
// After the calls themselves.
void define_file_variants(Definer& define);
void define_terminal_variants(Definer& define);
void define_process_variants(Definer& define);
void define_ipc_variants(Definer& define);
void define_confinement_variants(Definer& define);
void define_socket_variants(Definer& define);

}  // namespace cordon::describe
