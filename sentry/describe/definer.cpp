#include "sentry/describe/definer.h"

#include <algorithm>
#include <bit>
#include <charconv>

#include "platform/base/ascii.h"
#include "platform/base/check.h"
#include "platform/base/log.h"

namespace cordon::describe {
namespace {

using Kind = Type::Kind;
using Meaning = Type::Meaning;

void require(bool condition, std::string_view text) {
  if (!condition) log_line("a syscall's description has a mistake at " + std::string(text));
  CHECK(condition);
}

std::optional<size_t> number_in(std::string_view text) {
  size_t number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  return error == std::errc() && end == text.end() ? std::optional(number) : std::nullopt;
}

// What is between the parentheses of `function`(...).
std::optional<std::string_view> argument_of(std::string_view function, std::string_view text) {
  if (!text.starts_with(function) || !text.ends_with(')')) return std::nullopt;
  text.remove_prefix(function.size());
  if (!text.starts_with('(')) return std::nullopt;
  return text.substr(1, text.size() - 2);
}

// The first `wanted` that is not within parentheses.
size_t find_outermost(std::string_view text, char wanted) {
  int depth = 0;
  for (size_t at = 0; at < text.size(); ++at) {
    if (text[at] == wanted && depth == 0) return at;
    depth += static_cast<int>(text[at] == '(') - static_cast<int>(text[at] == ')');
  }
  return std::string_view::npos;
}

std::vector<std::string_view> words_of(std::string_view text) {
  std::vector<std::string_view> words = split(text, ' ');
  std::erase(words, "");
  return words;
}

Field& parameter_of(Signature& signature, std::string_view name) {
  const auto found = std::find_if(signature.parameters.begin(), signature.parameters.end(),
                                  [&](const Field& field) { return field.name == name; });
  require(found != signature.parameters.end(), name);
  return *found;
}

}  // namespace

Constants Names::list() const {
  Constants constants;
  const std::vector<std::string_view> names = split(spelling, ',');
  for (const Number number : numbers) {
    constants.push_back({trim(names.at(constants.size())), number.value});
  }
  return constants;
}

Definer::Definer(Catalog& catalog) : catalog_(catalog) {
  for (const size_t size : {1U, 2U, 4U, 8U}) {
    const std::string bits = std::to_string(8 * size);
    publish({.name = "u" + bits, .size = size});
    publish({.name = "i" + bits, .size = size, .is_signed = true});
    publish({.name = "x" + bits, .meaning = Meaning::kBits, .size = size});
    publish({.name = "be" + bits, .size = size, .is_big_endian = true});
  }
  publish({.name = "pad", .meaning = Meaning::kPadding, .size = 1});
  publish({.name = "string", .kind = Kind::kText, .meaning = Meaning::kString});
  publish({.name = "data", .kind = Kind::kText, .meaning = Meaning::kData});
  constants({{"NULL", 0}});
}

const Type* Definer::keep(Type type) { return &catalog_.types_.emplace_back(std::move(type)); }

void Definer::publish(Type type) {
  constants(type.constants);
  const Type* kept = keep(std::move(type));
  require(catalog_.types_by_name_.emplace(kept->name, kept).second, kept->name);
}

void Definer::constants(const Constants& constants) {
  for (const auto& [name, value] : constants) {
    require(catalog_.constants_.emplace(name, value).first->second == value, name);
  }
}

Type Definer::integer(std::string_view heading, Meaning meaning, Constants constants) {
  const size_t colon = heading.find(':');
  const char* usual = meaning == Meaning::kChoice || meaning == Meaning::kResource ? "i32" : "u32";
  const Type& base = *parse(colon == std::string_view::npos ? usual : heading.substr(colon + 1));
  require(base.kind == Kind::kInteger, heading);
  return {.name = std::string(heading.substr(0, colon)),
          .meaning = meaning,
          .size = base.size,
          .is_signed = base.is_signed,
          .is_big_endian = base.is_big_endian,
          .constants = std::move(constants),
          .inner = base.meaning == Meaning::kResource ? &base : nullptr};
}

void Definer::choice(std::string_view heading, Constants constants, Type::Role role) {
  Type type = integer(heading, Meaning::kChoice, std::move(constants));
  type.role = role;
  publish(std::move(type));
}

void Definer::flags(std::string_view heading, Constants constants, uint64_t choice_mask) {
  Type type = integer(heading, Meaning::kFlags, std::move(constants));
  type.choice_mask = choice_mask;
  publish(std::move(type));
}

void Definer::mode(std::string_view heading, Constants file_types) {
  Type type = integer(heading, Meaning::kMode, std::move(file_types));
  for (const Constant& constant : type.constants) type.choice_mask |= constant.value;
  publish(std::move(type));
}

void Definer::signals(std::string_view heading) {
  publish(integer(heading, Meaning::kSignals, {}));
}

void Definer::resource(std::string_view heading, Constants stand_ins) {
  publish(integer(heading, Meaning::kResource, std::move(stand_ins)));
}

void Definer::alias(std::string_view heading, Type::Role role) {
  const Field field = parse_field(heading);
  Type type = *field.type;
  type.name = field.name;
  if (role != Type::Role::kNone) type.role = role;
  publish(std::move(type));
}

void Definer::structure(std::string_view name, std::string_view fields, size_t alignment) {
  Type type{.name = std::string(name), .kind = Kind::kStruct, .alignment = alignment};
  for (const std::string_view word : words_of(fields)) {
    require(type.fields.empty() || type.size != 0, word);
    const size_t size = type.fields.emplace_back(parse_field(word)).type->size;
    type.size = size == 0 ? 0 : type.size + size;
  }
  publish(std::move(type));
}

Field Definer::parse_field(std::string_view text) {
  const size_t colon = text.find(':');
  if (colon == std::string_view::npos) return {std::string(text), parse(text)};
  return {std::string(text.substr(0, colon)), parse(text.substr(colon + 1))};
}

const Type* Definer::parse(std::string_view text) {
  if (const Type* named = catalog_.find_type(text)) return named;
  const Type*& type = parsed_[std::string(text)];
  if (type != nullptr) return type;

  if (const size_t bar = find_outermost(text, '|'); bar != std::string_view::npos) {
    Type either{.kind = Kind::kUnion, .fields = {{"", parse(text.substr(0, bar))}}};
    const Type* rest = parse(text.substr(bar + 1));
    for (const Field& choice :
         rest->kind == Kind::kUnion ? rest->fields : std::vector{Field{"", rest}}) {
      either.fields.push_back(choice);
    }
    return type = keep(std::move(either));
  }
  if (const size_t equals = find_outermost(text, '='); equals != std::string_view::npos) {
    return type = parse_bound(*parse(text.substr(0, equals)), text.substr(equals + 1));
  }
  if (const size_t open = text.rfind('['); text.ends_with(']')) {
    return type = parse_array(text.substr(0, open), trim(text.substr(open), "[]"));
  }
  constexpr std::array<std::string_view, 3> kDirections{"in", "out", "inout"};
  for (size_t direction = 0; direction < kDirections.size(); ++direction) {
    if (const auto target = argument_of(kDirections[direction], text)) {
      return type = keep({.kind = Kind::kPointer,
                          .size = 8,
                          .inner = parse(*target),
                          .direction = static_cast<Type::Direction>(direction)});
    }
  }
  const size_t slash = text.find('/');
  require(slash != std::string_view::npos, text);
  Type resized = *parse(text.substr(0, slash));
  resized.size = number_in(text.substr(slash + 1)).value_or(0);
  require(resized.kind == Kind::kInteger && resized.size != 0, text);
  // A flag that is cut off would become a name for zero.
  std::erase_if(resized.constants, [&](const Constant& constant) {
    return constant.value != 0 &&
           static_cast<size_t>(std::countr_zero(constant.value)) >= resized.size * 8;
  });
  return type = keep(std::move(resized));
}

const Type* Definer::parse_array(std::string_view element, std::string_view count) {
  const Type* inner = parse(element);
  const size_t length = number_in(count).value_or(0);
  require(length != 0 || count.empty(), count);
  if (inner->kind == Kind::kText) {
    Type text = *inner;
    text.size = length;
    return keep(std::move(text));
  }
  return keep(
      {.kind = Kind::kArray,
       .meaning = inner->meaning == Meaning::kPadding ? Meaning::kPadding : Meaning::kNumber,
       .size = length * inner->size,
       .inner = inner,
       .count = length});
}

const Type* Definer::parse_bound(const Type& base, std::string_view value) {
  require(base.kind == Kind::kInteger, value);
  Type type{.size = base.size, .is_signed = base.is_signed, .is_big_endian = base.is_big_endian};
  const auto sized = argument_of("size", value);
  const auto counted = argument_of("count", value);
  if (sized || counted) {
    type.meaning = sized ? Meaning::kSize : Meaning::kCount;
    type.subject = sized ? *sized : *counted;
  } else {
    const auto constant = catalog_.constants_.find(value);
    require(constant != catalog_.constants_.end(), value);
    type.meaning = Meaning::kFixed;
    type.constants = {{constant->first, constant->second}};
  }
  return keep(std::move(type));
}

void Definer::call(int32_t number, std::string_view name, std::string_view parameters) {
  Call& call = catalog_.calls_[number] = {number, std::string(name), true, {{}, parse("i64")}};
  for (const std::string_view word : words_of(parameters)) {
    call.usual.parameters.push_back(parse_field(word));
  }
  require(catalog_.calls_by_name_.emplace(call.name, &call).second, name);
}

void Definer::use(std::string_view call, std::string_view parameter, Field::Use use) {
  require(catalog_.calls_by_name_.contains(call), call);
  parameter_of(catalog_.calls_by_name_[call]->usual, parameter).use = use;
}

void Definer::change(Signature& variant, std::string_view word, const Constant& selector) {
  if (word.starts_with('-')) {
    parameter_of(variant, word.substr(1)).use = Field::Use::kNever;
    return;
  }
  const size_t end = word.find_first_of(":=");
  require(end != std::string_view::npos, word);
  const std::string_view name = word.substr(0, end);
  const std::string_view rest = word.substr(end + 1);
  const Type*& type = name == "result" ? variant.result : parameter_of(variant, name).type;
  type = word[end] == ':' ? parse(rest) : parse_bound(*type, rest == "%" ? selector.name : rest);
}

void Definer::variants(std::string_view call, std::string_view changes,
                       const Constants& selectors) {
  constants(selectors);
  require(catalog_.calls_by_name_.contains(call), call);
  Call& changed = *catalog_.calls_by_name_[call];
  for (const Constant& selector : selectors) {
    Signature& variant = changed.variants.emplace_back(changed.usual);
    for (const std::string_view word : words_of(changes)) change(variant, word, selector);
  }
}

}  // namespace cordon::describe
