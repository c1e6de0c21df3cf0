// Finds the head and the end of one HTTP/1 message, by Boost.Beast. It keeps none of the body.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace cordon::gateway::sites {

struct HttpHead {
  std::string method;
  std::string target;
  int status = 0;
  std::vector<std::string> hosts;
  std::string upgrade;  // The values of all such fields, in lower case, each after a comma.
};

class HttpReader {
 public:
  // It takes only what every server would frame alike.
  static std::unique_ptr<HttpReader> for_request();
  static std::unique_ptr<HttpReader> for_response(bool has_no_body);
  virtual ~HttpReader() = default;

  // Takes one line or one run of the body, or what there is of that, and returns its size. Nothing
  // if the message is malformed, or has more than SiteCheck::kMaxHeld bytes in its head.
  virtual std::optional<size_t> read(std::string_view bytes) = 0;

  // Null until all of it has been read.
  [[nodiscard]] virtual const HttpHead* head() const = 0;
  // Whether all that has been read is understood: it is not within a head, a size or a trailer.
  [[nodiscard]] virtual bool is_settled() const = 0;
  [[nodiscard]] virtual bool is_done() const = 0;
};

}  // namespace cordon::gateway::sites
