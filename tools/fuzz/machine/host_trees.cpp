#include "tools/fuzz/machine/host_trees.h"

#include <elf.h>

#include <algorithm>

#include "tools/fuzz/program/guest.h"
#include "tools/fuzz/program/world.h"

namespace cordon::fuzz {
namespace {

using FileRef = MemoryGofer::FileRef;

enum Export : uint32_t { kRoot, kShared, kReadOnly, kKeptBase, kStore };

FileRef make_top() {
  FileRef top = HostFile::create(S_IFDIR | 0755);
  top->status.st_nlink = 2;
  return top;
}

FileRef add(HostFile& directory, std::string_view name, uint32_t mode) {
  FileRef file = HostFile::create(mode);
  link_file(directory, name, file);
  return file;
}

// Each is written once, and its pages are then shared by every run.
const Pages& pages_of(size_t sample) {
  static std::array<std::optional<Pages>, program::kSampleFiles.size()> written;
  if (!written[sample]) {
    std::string text;
    const program::SampleFile& file = program::kSampleFiles[sample];
    for (uint32_t count = 0; count < file.repeats; ++count) text += file.text;
    written[sample] = Pages::of(text_bytes(text));
  }
  return *written[sample];
}

void add_samples(const FileRef& top) {
  for (size_t index = 0; index < program::kSampleFiles.size(); ++index) {
    const program::SampleFile& sample = program::kSampleFiles[index];
    HostFile* parent = top.get();
    std::string_view name = sample.path;
    for (size_t slash = 0; (slash = name.find('/')) != std::string_view::npos;
         name.remove_prefix(slash + 1)) {
      parent = parent->children.find(name.substr(0, slash))->second.get();
    }
    const FileRef file = add(*parent, name, sample.mode);
    if (file->is(S_IFLNK)) file->link_target = sample.text;
    if (!file->is(S_IFREG)) continue;
    file->pages = pages_of(index);
    file->status.st_size = static_cast<int64_t>(sample.text.size() * sample.repeats);
  }
}

// It has the guest's memory, and no instructions: guest_thread.cpp does what they would.
struct GuestImage {
  Elf64_Ehdr header{
      .e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
      .e_type = ET_EXEC,
      .e_machine = EM_X86_64,
      .e_entry = program::kCode.value,
      .e_phoff = sizeof(Elf64_Ehdr),
      .e_phentsize = sizeof(Elf64_Phdr),
      .e_phnum = 3};
  std::array<Elf64_Phdr, 3> segments{Elf64_Phdr{PT_LOAD, PF_R | PF_X, 0, program::kCode.value, 0,
                                                sizeof(GuestImage), sizeof(GuestImage)},
                                     zeros(program::kScratch),
                                     zeros({program::kStacks.start, program::kBuffers.end})};

  static Elf64_Phdr zeros(Range range) {
    return {PT_LOAD, PF_R | PF_W, 0, range.start.value, 0, 0, range.size()};
  }
};

std::vector<control::Mount> all_mounts() {
  using control::HostTree, control::KernelTree, control::Sharing;
  return {{"/", HostTree{kRoot, Sharing::kCopyOnWrite}},
          {"/rw", HostTree{kShared, Sharing::kReadWrite}},
          {"/ro", HostTree{kReadOnly, Sharing::kReadOnly}},
          {.path = "/kept",
           .source = HostTree{kKeptBase, Sharing::kCopyOnWrite},
           .store = control::Store{kStore, "layer"}},
          {"/tmp", control::Tmpfs{}},
          {"/dev", KernelTree::kDev},
          {"/dev/pts", KernelTree::kDevpts},
          {"/proc", KernelTree::kProc},
          {"/sys", KernelTree::kSys},
          {"/sys/fs/cgroup", KernelTree::kCgroup}};
}

}  // namespace

HostTrees::HostTrees(FunctionRef<bool(std::string_view)> is_wanted)
    : exports_{{make_top(), false, "loop"},
               {make_top(), true},
               {make_top()},
               {make_top()},
               {make_top(), true}} {
  HostFile& root = *exports_[kRoot].root;
  static const std::vector<control::Mount> kMounts = all_mounts();
  for (const control::Mount& mount : kMounts) {
    const std::string_view top = std::string_view(mount.path).substr(0, mount.path.find('/', 1));
    if (top != "/" && top != "/tmp" && !is_wanted(top)) continue;
    mounts_.push_back(mount);
    if (top == "/" || top != mount.path) continue;
    add(root, top.substr(1), S_IFDIR | 0755);
    if (const auto* tree = std::get_if<control::HostTree>(&mount.source))
      add_samples(exports_[tree->export_index].root);
  }
  if (is_wanted("/cow")) add_samples(add(root, "cow", S_IFDIR | 0755));
  add(root, "bin", S_IFDIR | 0755);
  install(program::kGuestPath.substr(program::kGuestPath.rfind('/') + 1), bytes_of(GuestImage()));
}

bool HostTrees::has(std::string_view path) const {
  return std::any_of(mounts_.begin(), mounts_.end(),
                     [&](const control::Mount& mount) { return mount.path == path; });
}

void HostTrees::install(std::string_view name, Bytes contents) {
  const FileRef file = add(*exports_[kRoot].root->children.at("bin"), name, S_IFREG | 0755);
  file->pages = Pages::of(contents);
  file->status.st_size = static_cast<int64_t>(contents.size());
}

void HostTrees::edit(uint32_t number) {
  const auto choose = [&](size_t count) { return std::exchange(number, number / count) % count; };
  HostFile* directory = exports_[std::array{kShared, kReadOnly, kStore}[choose(3)]].root.get();
  const size_t action = choose(5);
  while (!directory->children.empty()) {
    const auto [name, file] = *std::next(
        directory->children.begin(), static_cast<ptrdiff_t>(choose(directory->children.size())));
    if (!file->children.empty() && choose(3) != 1) {
      directory = file.get();
    } else if (action == 0 && file->is(S_IFREG)) {
      return ignore(file->resize(choose(2 * kPageSize)));
    } else if (action == 1 && file->is(S_IFREG)) {
      return ignore(file->write(choose(64), bytes_of(number)));
    } else {
      unlink_file(*directory, name);
      if (action == 2) link_file(*directory, directory->children.contains("b") ? name : "b", file);
      if (action == 3) add(*directory, name, file->is(S_IFDIR) ? S_IFREG | 0644 : S_IFDIR | 0755);
      return;
    }
  }
}

}  // namespace cordon::fuzz
