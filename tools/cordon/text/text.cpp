#include "tools/cordon/text/text.h"

#include <algorithm>
#include <cctype>
#include <charconv>

namespace cordon {

std::vector<std::string_view> lines(std::string_view text) {
  constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
  if (text.starts_with(kByteOrderMark)) text.remove_prefix(kByteOrderMark.size());
  auto result = split(text, text.find('\n') == std::string_view::npos ? '\r' : '\n');
  for (std::string_view& line : result) {
    while (line.ends_with('\r')) line.remove_suffix(1);
  }
  return result;
}

std::optional<uint32_t> parse_number(std::string_view text) {
  uint32_t number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  if (error != std::errc() || end != text.end()) return std::nullopt;
  return number;
}

std::string shell_quoted(std::string_view word) {
  const auto is_plain = [](unsigned char c) {
    return std::isalnum(c) != 0 ||
           std::string_view("/:._-+@,=").find(static_cast<char>(c)) != std::string_view::npos;
  };
  if (!word.empty() && std::all_of(word.begin(), word.end(), is_plain)) return std::string(word);
  std::string quoted = "'";
  for (const char c : word) quoted += c == '\'' ? std::string("'\\''") : std::string(1, c);
  return quoted + "'";
}

std::string join_path(std::string_view directory, std::string_view path) {
  if (path.starts_with('/')) return std::string(path);
  std::string result(directory);
  if (!path.empty() && !result.ends_with('/')) result += '/';
  return result.append(path);
}

std::string normal_path(std::string_view path) {
  std::string result;
  for (const std::string_view name : split(path, '/')) {
    if (name == "..") {
      result.erase(result.empty() ? 0 : result.rfind('/'));
    } else if (name != "." && !name.empty()) {
      result.append("/").append(name);
    }
  }
  return result.empty() ? "/" : result;
}

std::string parent_path(std::string_view path) {
  return std::string(path.substr(0, std::max<size_t>(path.rfind('/'), 1)));
}

bool is_within(std::string_view path, std::string_view directory) {
  if (!path.starts_with(directory)) return false;
  return directory == "/" || path.size() == directory.size() || path[directory.size()] == '/';
}

std::string relative_path(std::string_view path, std::string_view directory) {
  path.remove_prefix(directory.size());
  return std::string(path.starts_with('/') ? path.substr(1) : path);
}

bool is_kernel_tree(std::string_view path) {
  return is_within(path, "/proc") || is_within(path, "/sys") ||
         (is_within(path, "/dev") && !is_within(path, "/dev/shm"));
}

}  // namespace cordon
