#include "tools/cordon/layer/patch.h"

#include <fmt/core.h>

#include "platform/base/log.h"
#include "tools/cordon/layer/line_diff.h"

namespace cordon::layer {
namespace {

constexpr uint64_t kMaxTextSize = 16 * kMiB;

struct Side {
  std::string_view mode;
  std::optional<std::string> contents;  // Nothing if they are too large.

  [[nodiscard]] bool is_text() const {
    return contents && contents->find('\0') == std::string::npos;
  }
};

template <class Facts>
Result<std::optional<Side>> side_of(const std::optional<Facts>& file,
                                    FunctionRef<Result<UniqueFd>()> open) {
  if (file && file->type() == S_IFLNK) return Side{"120000", file->link_target};
  if (!file || file->type() != S_IFREG) return std::nullopt;
  Side side{(file->mode & S_IXUSR) != 0 ? "100755" : "100644"};
  if (file->size > kMaxTextSize) return side;
  const UniqueFd contents = TRY(open());
  side.contents = TRY(read_all(contents.get(), kMaxTextSize));
  return side;
}

std::string quoted(std::string_view name) {
  std::string text;
  for (std::string_view rest = name; !rest.empty();) {
    const size_t length = printable_length(rest);
    if (rest[0] == '"' || rest[0] == '\\') text += '\\';
    text += length == 0 ? fmt::format("\\{:03o}", static_cast<uint8_t>(rest[0]))
                        : rest.substr(0, length);
    rest.remove_prefix(std::max<size_t>(length, 1));
  }
  return text == name ? text : '"' + text + '"';
}

std::string section(const std::string& name, const std::optional<Side>& before,
                    const std::optional<Side>& after) {
  std::string header = fmt::format("diff --git {} {}\n", quoted("a/" + name), quoted("b/" + name));
  if (!before) {
    header += fmt::format("new file mode {}\n", after->mode);
  } else if (!after) {
    header += fmt::format("deleted file mode {}\n", before->mode);
  } else if (before->mode != after->mode) {
    header += fmt::format("old mode {}\nnew mode {}\n", before->mode, after->mode);
  }
  const Side old_side = before.value_or(Side{"", ""});
  const Side new_side = after.value_or(Side{"", ""});
  if (old_side.contents && old_side.contents == new_side.contents) {
    return old_side.mode == new_side.mode ? "" : header;
  }
  const std::string old_name = before ? quoted("a/" + name) : "/dev/null";
  const std::string new_name = after ? quoted("b/" + name) : "/dev/null";
  if (!old_side.is_text() || !new_side.is_text()) {
    return fmt::format("{}Binary files {} and {} differ\n", header, old_name, new_name);
  }
  // Without the tab, patch would end a name at its first blank.
  const char* end = name.find(' ') == std::string::npos ? "\n" : "\t\n";
  return fmt::format("{0}--- {1}{3}+++ {2}{3}{4}", header, old_name, new_name, end,
                     unified_hunks(*old_side.contents, *new_side.contents));
}

}  // namespace

Result<std::string> patch_for(const View& view, const Change& change, const std::string& name) {
  const auto before = TRY(side_of(change.before, [&] { return view.open_on_host(change.path); }));
  const auto after = TRY(side_of(change.after, [&] { return view.open_contents(*change.after); }));
  if (!before && !after) return "";
  if (before && after && change.before->type() != change.after->type()) {
    return section(name, before, std::nullopt) + section(name, std::nullopt, after);
  }
  return section(name, before, after);
}

}  // namespace cordon::layer
