#include "tools/cordon/image/stack.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>

#include "tools/cordon/layer/files.h"

namespace cordon::image {
namespace {

using layer::checked;

constexpr std::string_view kWhiteout = ".wh.";
constexpr std::string_view kOpaque = ".wh..wh..opq";

// A user other than root needs the right even to directories that are their own.
Result<UniqueFd> open_up(int parent, const std::string& name) {
  TRY(checked(fchmodat(parent, name.c_str(), S_IRWXU, 0)));
  return layer::open_beneath(parent, name, O_RDONLY | O_DIRECTORY);
}

Result<void> stack(int from, int onto, size_t depth);

Result<void> stack_directory(int from, int onto, const std::string& name,
                             const layer::Status& wanted, size_t depth) {
  const auto present = layer::status_at(onto, name);
  if (!present.ok() || present->type() != S_IFDIR) {
    TRY(layer::remove_tree(onto, name));
    TRY(checked(mkdirat(onto, name.c_str(), S_IRWXU)));
  }
  const UniqueFd source = TRY(open_up(from, name));
  const UniqueFd target = TRY(open_up(onto, name));
  TRY(stack(source.get(), target.get(), depth + 1));
  TRY(checked(fchown(target.get(), wanted.uid, wanted.gid)));
  TRY(checked(fchmod(target.get(), (wanted.mode & ALLPERMS) | (geteuid() == 0 ? 0 : S_IRWXU))));
  return layer::set_modified(target.get(), wanted.modified);
}

Result<void> stack(int from, int onto, size_t depth) {
  if (depth == layer::kMaxDepth) return Errno{ENAMETOOLONG};
  const std::vector<std::string> names = TRY(layer::names_in(from));
  const bool is_opaque = std::ranges::count(names, kOpaque) != 0;
  for (const std::string& name : TRY(layer::names_in(onto))) {
    if (is_opaque || std::ranges::binary_search(names, std::string(kWhiteout) + name)) {
      TRY(layer::remove_tree(onto, name));
    }
  }
  for (const std::string& name : names) {
    if (name.starts_with(kWhiteout)) continue;
    const layer::Status file = TRY(layer::status_at(from, name));
    if (file.type() == S_IFDIR) {
      TRY(stack_directory(from, onto, name, file, depth));
    } else {
      if (geteuid() != 0 && file.type() == S_IFREG && (file.mode & S_IRUSR) == 0) {
        TRY(checked(fchmodat(from, name.c_str(), (file.mode & ALLPERMS) | S_IRUSR, 0)));
      }
      TRY(layer::remove_tree(onto, name));
      TRY(checked(renameat(from, name.c_str(), onto, name.c_str())));
    }
  }
  return {};
}

}  // namespace

Result<void> stack_layer(int layer, int tree) { return stack(layer, tree, 0); }

}  // namespace cordon::image
