#include "tools/fuzz/program/program.h"

namespace cordon::program {

Value Value::usual_for(const describe::Type& type) {
  using Meaning = describe::Type::Meaning;
  if (type.meaning == Meaning::kSize || type.meaning == Meaning::kCount) return {Kind::kAuto};
  return {.number = type.meaning == Meaning::kFixed ? type.constants[0].value : 0};
}

const describe::Signature& Call::signature() const {
  if (call->variants.empty()) return call->usual;
  describe::Call::Arguments known;
  for (size_t index = 0; index < known.size(); ++index) {
    if (index >= arguments.size()) {
      known[index] = 0;
    } else if (arguments[index].kind == Value::Kind::kNumber) {
      known[index] = arguments[index].number;
    }
  }
  return call->signature_for(known);
}

const describe::Type& Call::type_of(const describe::Signature& signature, size_t index) {
  return index < signature.parameters.size() ? *signature.parameters[index].type
                                             : *catalog().find_type("x64");
}

}  // namespace cordon::program
