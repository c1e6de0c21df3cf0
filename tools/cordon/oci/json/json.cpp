#include "tools/cordon/oci/json/json.h"

#include <fcntl.h>

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include "platform/base/host_io.h"

namespace cordon::oci {
namespace {

using nlohmann::json;
using nlohmann::ordered_json;

// Without what follows, which quotes the text, and that may be a secret.
std::string place_of(const json::exception& error) {
  const std::string_view message = error.what();
  const size_t start = message.find("at line");
  if (start == std::string_view::npos) return "(a number is out of range)";
  return std::string(message.substr(start, message.find(':', start) - start));
}

// Before any of it is built.
struct Shape {
  int depth = 0;  // Only whether it is too deep is known.
  size_t values = 1;
};
Shape shape_of(std::string_view text) {
  Shape shape;
  int& depth = shape.depth;
  bool in_string = false;
  for (size_t at = 0; at < text.size() && depth <= Field::kMaxDepth; ++at) {
    const char letter = text[at];
    if (letter == '"') in_string = !in_string;
    if (in_string && letter == '\\') ++at;
    if (!in_string && (letter == '[' || letter == '{')) ++depth;
    if (!in_string && (letter == ']' || letter == '}')) --depth;
    if (!in_string && (letter == ',' || letter == '[' || letter == '{')) ++shape.values;
  }
  return shape;
}

template <class T>
std::shared_ptr<ordered_json> make(T&& value) {
  return std::make_shared<ordered_json>(std::forward<T>(value));
}

}  // namespace

// NOLINTNEXTLINE(bugprone-exception-escape): the library allocates as it frees a tree
struct Field::Document {
  json root;
  std::string name;
  std::optional<Failure> failure;
};

Outcome<Field> Field::parse(std::string_view text, std::string name, Limits limits) {
  if (text.size() > limits.size)
    return Failure{fmt::format("{} is over {} MiB", name, limits.size / kMiB)};
  const Shape shape = shape_of(text);
  if (shape.values > limits.values)
    return Failure{fmt::format("{} has over {} values", name, limits.values)};
  if (shape.depth > kMaxDepth)
    return Failure{fmt::format("{} is nested over {} deep", name, kMaxDepth)};
  // The library would take it for the end.
  if (text.find('\0') != std::string_view::npos)
    return Failure{name + " is not valid JSON: it holds a NUL"};
  const auto document = std::make_shared<Document>();
  try {
    document->root = json::parse(text);
  } catch (const json::exception& error) {
    return Failure{fmt::format("{} is not valid JSON {}", name, place_of(error))};
  }
  if (!document->root.is_object()) return Failure{name + " is not a JSON object"};
  document->name = std::move(name);
  return Field(document, &document->root, "");
}

Outcome<Field> Field::read(int fd, std::string name) {
  std::string text;
  std::array<std::byte, 16 * kKiB> chunk{};
  while (text.size() <= kMaxSize) {
    const size_t size = TRY(host::read(fd, chunk).context("cannot read " + name));
    if (size == 0) break;
    text += as_text(Bytes(chunk).first(size));
  }
  return parse(text, std::move(name));
}

Outcome<Field> Field::read(const std::string& path) {
  const UniqueFd file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NOCTTY));
  if (!file.valid()) return failure("cannot read " + path, Errno::last());
  return read(file.get(), path);
}

Field::Field(std::shared_ptr<Document> document, const json* value, std::string path)
    : document_(std::move(document)),
      value_(value != nullptr && !value->is_null() ? value : nullptr),
      path_(std::move(path)) {}

bool Field::expect(bool (json::*test)() const noexcept, std::string_view what) const {
  if (!exists()) return false;
  if (!(value_->*test)()) refuse(fmt::format("expected {}", what));
  return (value_->*test)();
}

Field Field::operator[](const std::string& key) const {
  const bool has_it = expect(&json::is_object, "an object") && value_->contains(key);
  return {document_, has_it ? &(*value_)[key] : nullptr, path_.empty() ? key : path_ + "." + key};
}

bool Field::says_anything() const {
  if (!exists()) return false;
  if (value_->is_string()) return !value_->get_ref<const std::string&>().empty();
  return value_->is_structured() ? !value_->empty() : *value_ != false && *value_ != 0;
}

std::string Field::text() const {
  if (!expect(&json::is_string, "a string")) return "";
  const auto& text = value_->get_ref<const std::string&>();
  if (text.find('\0') == std::string::npos) return text;
  refuse("it holds a NUL");
  return "";
}

bool Field::flag() const {
  return expect(&json::is_boolean, "true or false") && value_->get<bool>();
}

std::optional<int64_t> Field::integer(int64_t least, int64_t most) const {
  if (!exists()) return std::nullopt;
  if (value_->is_number_integer() &&
      (!value_->is_number_unsigned() || value_->get<uint64_t>() <= INT64_MAX)) {
    if (const auto number = value_->get<int64_t>(); number >= least && number <= most)
      return number;
  }
  refuse(fmt::format("expected a whole number from {} to {}", least, most));
  return std::nullopt;
}

std::optional<uint64_t> Field::natural(uint64_t most) const {
  if (!exists()) return std::nullopt;
  if (value_->is_number_unsigned() && value_->get<uint64_t>() <= most)
    return value_->get<uint64_t>();
  refuse(fmt::format("expected a whole number from 0 to {}", most));
  return std::nullopt;
}

// The highest number stands for "no change".
uint32_t Field::id() const { return static_cast<uint32_t>(natural(UINT32_MAX - 1).value_or(0)); }

std::vector<Field> Field::items() const {
  std::vector<Field> items;
  if (!expect(&json::is_array, "an array")) return items;
  for (const json& item : *value_) {
    items.push_back({document_, &item, fmt::format("{}[{}]", path_, items.size())});
  }
  return items;
}

std::vector<std::string> Field::texts() const {
  std::vector<std::string> texts;
  for (const Field& item : items()) texts.push_back(item.text());
  return texts;
}

std::vector<std::pair<std::string, Field>> Field::members() const {
  std::vector<std::pair<std::string, Field>> members;
  if (!expect(&json::is_object, "an object")) return members;
  for (auto member = value_->begin(); member != value_->end(); ++member) {
    if (member.key().find('\0') != std::string::npos) refuse("a key holds a NUL");
    members.emplace_back(member.key(), (*this)[member.key()]);
  }
  return members;
}

Json Field::copy() const { return Json(exists() ? make(*value_) : make(nullptr)); }

void Field::refuse(std::string_view reason) const {
  if (document_->failure) return;
  document_->failure = {fmt::format("{}: {}: {}", document_->name, path_, reason)};
}

void Field::forbid(std::string_view reason) const {
  if (says_anything()) refuse(reason);
}

Outcome<void> Field::verdict() const {
  if (document_->failure) return *document_->failure;
  return {};
}

Json::Json(std::string_view text) : value_(make(text)) {}
Json::Json(const std::vector<std::string>& texts) : value_(make(texts)) {}
Json Json::number(uint64_t number) { return Json(make(number)); }
Json Json::integer(int64_t number) { return Json(make(number)); }
Json Json::real(double number) { return Json(make(number)); }
Json Json::truth(bool truth) { return Json(make(truth)); }
Json Json::object() { return Json(make(ordered_json::object())); }
Json Json::array() { return Json(make(ordered_json::array())); }
Json Json::literal(std::string_view text) { return Json(make(ordered_json::parse(text))); }

Json& Json::set(const std::string& key, const Json& value) { return set_within({key}, value); }

Json& Json::append(const std::string& key, const Json& value) {
  value_->get_ref<ordered_json::object_t&>().emplace_back(key, *value.value_);
  return *this;
}

Json& Json::set_within(const std::vector<std::string>& keys, const Json& value) {
  ordered_json* place = value_.get();
  for (const std::string& key : keys) place = &(*place)[key];
  *place = *value.value_;
  return *this;
}

Json& Json::push(const Json& item) {
  value_->push_back(*item.value_);
  return *this;
}

std::string Json::line() const {
  return value_->dump(-1, ' ', true, json::error_handler_t::replace) + "\n";
}
std::string Json::page() const {
  return value_->dump(2, ' ', true, json::error_handler_t::replace) + "\n";
}

}  // namespace cordon::oci
