// Reads and writes JSON, and keeps the library out of other files.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <nlohmann/json_fwd.hpp>

#include "platform/base/arithmetic.h"
#include "platform/base/result.h"

namespace cordon::oci {

class Json;

// A place in a document, where there may be nothing: null is nothing. A value of the wrong type
// reads as nothing too, and spoils the document, so a reader takes a run of fields and then asks
// once for the `verdict`.
class Field {
 public:
  static constexpr size_t kMaxSize = 4 * kMiB;
  static constexpr int kMaxDepth = 64;
  struct Limits {
    size_t size;
    size_t values;  // Each takes far more memory than its text.
  };

  // The document must be an object. Messages call it `name`.
  static Outcome<Field> parse(std::string_view text, std::string name,
                              Limits limits = {kMaxSize, SIZE_MAX});
  static Outcome<Field> read(int fd, std::string name);
  static Outcome<Field> read(const std::string& path);

  Field operator[](const std::string& key) const;
  [[nodiscard]] bool exists() const { return value_ != nullptr; }
  // Whether it is other than nothing, false, 0, "", [] and {}.
  [[nodiscard]] bool says_anything() const;

  // It holds no NUL.
  [[nodiscard]] std::string text() const;
  [[nodiscard]] bool flag() const;
  [[nodiscard]] std::optional<int64_t> integer(int64_t least, int64_t most = INT64_MAX) const;
  [[nodiscard]] std::optional<uint64_t> natural(uint64_t most = UINT64_MAX) const;
  // A user's or a group's.
  [[nodiscard]] uint32_t id() const;
  [[nodiscard]] std::vector<Field> items() const;
  [[nodiscard]] std::vector<std::string> texts() const;
  [[nodiscard]] std::vector<std::pair<std::string, Field>> members() const;
  // Of any type. Nothing gives null.
  [[nodiscard]] Json copy() const;

  // Spoils the document, in this field's name.
  void refuse(std::string_view reason) const;
  // Does so if it says anything.
  void forbid(std::string_view reason) const;
  // The first refusal anywhere in the document.
  [[nodiscard]] Outcome<void> verdict() const;

 private:
  struct Document;

  Field(std::shared_ptr<Document> document, const nlohmann::json* value, std::string path);
  [[nodiscard]] bool expect(bool (nlohmann::json::*test)() const noexcept,
                            std::string_view what) const;

  std::shared_ptr<Document> document_;
  const nlohmann::json* value_;
  std::string path_;
};

// A value to be written. Its text is ASCII with no control characters but its own line ends.
class Json {
 public:
  Json(std::string_view text);
  Json(const std::string& text) : Json(std::string_view(text)) {}
  Json(const char* text) : Json(std::string_view(text)) {}
  Json(const std::vector<std::string>& texts);
  static Json number(uint64_t number);
  static Json integer(int64_t number);
  static Json real(double number);
  static Json truth(bool truth);
  static Json object();
  static Json array();
  // From our own text.
  static Json literal(std::string_view text);

  // Members keep their order.
  Json& set(const std::string& key, const Json& value);
  // The same, for a key that it does not have. This takes no search.
  Json& append(const std::string& key, const Json& value);
  // Makes the objects on the way.
  Json& set_within(const std::vector<std::string>& keys, const Json& value);
  Json& push(const Json& item);

  // Both end with a line end.
  [[nodiscard]] std::string line() const;
  [[nodiscard]] std::string page() const;

 private:
  friend class Field;

  explicit Json(std::shared_ptr<nlohmann::ordered_json> value) : value_(std::move(value)) {}

  std::shared_ptr<nlohmann::ordered_json> value_;
};

}  // namespace cordon::oci
