#include "sentry/loader/load.h"

#include <elf.h>
#include <sys/mman.h>

#include <linux/personality.h>

#include <algorithm>

#include "sentry/abi/time.h"
#include "sentry/kernel/signal_frame.h"
#include "sentry/kernel/task.h"

namespace cordon::sentry {
namespace {

constexpr Address kRelocatableBase{0x5555'5555'4000};
// The stack is mapped whole, and costs nothing until it is touched. A higher limit gets this much.
constexpr uint64_t kMaxStackSize = 4 * kGiB;
constexpr uint64_t kMinStackSize = 128 * kKiB;

// A new stack, filled from the top down.
class InitialStack {
 public:
  InitialStack(Address top, size_t capacity) : bytes_(capacity), top_(top), pointer_(top) {}

  Address push(Bytes bytes) {
    pointer_ = pointer_ - bytes.size();
    copy_bytes(std::span(bytes_).last(top_ - pointer_), bytes);
    return pointer_;
  }
  Address push_string(std::string_view text) {
    pointer_ = pointer_ - 1;
    return push(text_bytes(text));
  }
  // Lays `strings` out in order. Returns their addresses, and a null after them.
  std::vector<uint64_t> push_strings(const std::vector<std::string>& strings, Range& range) {
    std::vector<uint64_t> addresses(strings.size() + 1);
    range.end = pointer_;
    for (size_t index = strings.size(); index-- > 0;)
      addresses[index] = push_string(strings[index]).value;
    range.start = pointer_;
    return addresses;
  }
  // The ABI wants the final pointer aligned to 16.
  Address push_table(const std::vector<uint64_t>& words) {
    const Bytes bytes = std::as_bytes(std::span(words));
    pointer_ = Address{align_down(pointer_.value - bytes.size(), 16)} + bytes.size();
    return push(bytes);
  }
  [[nodiscard]] Bytes contents() const { return std::span(bytes_).last(top_ - pointer_); }

 private:
  std::vector<std::byte> bytes_;
  Address top_;
  Address pointer_;
};

class Loader {
 public:
  Loader(Task& task, const Program& program, const Credentials& credentials)
      : task_(task),
        program_(program),
        credentials_(credentials),
        layout_(task.kernel().platform().layout()) {
    task.kernel().host().fill_random(mutable_bytes_of(random_));
    if ((task.process().settings.personality & ADDR_NO_RANDOMIZE) != 0) random_.offsets = {};
  }

  Result<LoadedProgram> load() {
    image_.executable = program_.executable.file;
    image_.stack_top = layout_.guest.end - random_pages(0, 22);
    image_.mmap_top = image_.stack_top - kMaxStackSize - 128 * kMiB - random_pages(1, 28);

    Address entry = TRY(add_program());
    if (program_.loader) entry = TRY(add_loader(*program_.loader));
    if (!layout_.guest.contains(entry)) return Errno{EINVAL};
    const InitialStack stack = build_stack();
    add_stack(stack.contents().size());

    auto memory = TRY(Memory::create(task_, requests_));
    const auto write = [&](Address to, Bytes bytes) -> Result<void> {
      if (memory->space().write(to, bytes) != bytes.size()) return Errno{EINVAL};
      return {};
    };
    const std::vector<std::byte> zeros(kPageSize);
    for (const Range tail : tails_) TRY(write(tail.start, std::span(zeros).first(tail.size())));
    const Address stack_start = image_.stack_start;
    TRY(unlocked(task_, [&] { return write(stack_start, stack.contents()); }));
    memory->set_image(std::move(image_));
    return LoadedProgram{std::move(memory), entry, stack_start};
  }

 private:
  [[nodiscard]] uint64_t random_pages(size_t which, int bits) const {
    return (random_.offsets[which] & ((uint64_t{1} << bits) - 1)) * kPageSize;
  }

  Result<Address> add_program() {
    const ElfImage& elf = program_.executable.image;
    const Range extent = TRY(elf.extent());
    if (elf.relocatable) {
      bias_ = align_down((kRelocatableBase + random_pages(2, 28)).value, elf.alignment) -
              align_down(extent.start.value, elf.alignment);
    }
    TRY(add_segments(program_.executable, bias_));
    for (const ElfImage::Segment& segment : elf.segments) {
      const Range range{{bias_ + segment.address}, {bias_ + segment.address + segment.file_size}};
      ((segment.protection & PROT_EXEC) != 0 ? image_.code : image_.data) = range;
    }
    image_.heap_start = extent.end + bias_ + random_pages(3, 13);
    return Address{bias_ + elf.entry};
  }

  Result<Address> add_loader(const Executable& loader) {
    const Range extent = TRY(loader.image.extent());
    if (loader.image.relocatable) {
      loader_bias_ = align_down(image_.mmap_top - extent.end, loader.image.alignment);
    }
    TRY(add_segments(loader, loader_bias_));
    return Address{loader_bias_ + loader.image.entry};
  }

  Result<void> add_segments(const Executable& executable, uint64_t bias) {
    const auto backing = TRY(executable.file->backing(task_, MapAccess{}));
    if (!backing) return Errno{ENODEV};
    for (const ElfImage::Segment& segment : executable.image.segments) {
      const Address start{page_down(bias + segment.address)};
      const Address data_end{bias + segment.address + segment.file_size};
      const Address file_end = segment.file_size == 0 ? start : Address{page_up(data_end.value)};
      const Address end{page_up(bias + segment.address + segment.memory_size)};
      add({start, file_end},
          {.protection = segment.protection,
           .file = executable.file,
           .offset = page_down(segment.offset)},
          backing);
      add({file_end, end}, {.protection = segment.protection}, nullptr);
      if (segment.memory_size > segment.file_size && data_end < file_end &&
          (segment.protection & PROT_WRITE) != 0) {
        tails_.push_back({data_end, file_end});
      }
    }
    return {};
  }

  void add(Range range, Mapping mapping, std::shared_ptr<Backing> backing) {
    if (range.empty()) return;
    const bool sparse = mapping.role == Mapping::Role::kStack;
    requests_.push_back({.address = range.start,
                         .size = range.size(),
                         .placement = Memory::Placement::kExactly,
                         .sparse = sparse,
                         .mapping = std::move(mapping),
                         .backing = std::move(backing)});
  }

  void add_stack(uint64_t used) {
    const uint64_t limit = std::min(task_.process().limit(RLIMIT_STACK).soft, kMaxStackSize);
    const uint64_t size = std::max(page_down(limit), page_up(used) + kMinStackSize);
    const uint32_t execute = program_.executable.image.executable_stack ? PROT_EXEC : 0;
    add({image_.stack_top - size, image_.stack_top},
        {.protection = PROT_READ | PROT_WRITE | execute, .role = Mapping::Role::kStack}, nullptr);
  }

  InitialStack build_stack() {
    size_t capacity = program_.name.size() + kKiB;
    for (const auto* strings : {&program_.arguments, &program_.environment}) {
      for (const std::string& text : *strings) capacity += text.size() + 1 + sizeof(Address);
    }
    InitialStack stack(image_.stack_top, capacity);
    stack.push(bytes_of(uint64_t{0}));
    const Address name = stack.push_string(program_.name);
    const auto environment = stack.push_strings(program_.environment, image_.environment);
    const auto arguments = stack.push_strings(program_.arguments, image_.arguments);
    const Address machine = stack.push_string("x86_64");
    image_.auxiliary_vector = auxiliary_vector(name, machine, stack.push(random_.for_program));

    std::vector<uint64_t> table{program_.arguments.size()};
    for (const auto* words : {&arguments, &environment, &std::as_const(image_.auxiliary_vector)}) {
      table.insert(table.end(), words->begin(), words->end());
    }
    image_.stack_start = stack.push_table(table);
    return stack;
  }

  [[nodiscard]] std::vector<uint64_t> auxiliary_vector(Address name, Address machine,
                                                       Address random) const {
    const ElfImage& elf = program_.executable.image;
    const Credentials::Ids& uid = credentials_.uid;
    const Credentials::Ids& gid = credentials_.gid;
    // clang-format off
    return {
        layout_.vdso.empty() ? uint64_t{AT_IGNORE} : AT_SYSINFO_EHDR, layout_.vdso.start.value,
        AT_MINSIGSTKSZ, signal_frame_size(task_),
        AT_HWCAP,       layout_.hwcap,
        AT_PAGESZ,      kPageSize,
        AT_CLKTCK,      static_cast<uint64_t>(Duration::seconds(1) / kClockTick),
        AT_PHDR,        bias_ + elf.headers_address,
        AT_PHENT,       sizeof(Elf64_Phdr),
        AT_PHNUM,       elf.header_count,
        AT_BASE,        loader_bias_,
        AT_FLAGS,       0,
        AT_ENTRY,       bias_ + elf.entry,
        AT_UID,         uid.real,
        AT_EUID,        uid.effective,
        AT_GID,         gid.real,
        AT_EGID,        gid.effective,
        AT_SECURE,      uid.real != uid.effective || gid.real != gid.effective ? 1U : 0U,
        AT_RANDOM,      random.value,
        AT_HWCAP2,      layout_.hwcap2,
        AT_EXECFN,      name.value,
        AT_PLATFORM,    machine.value,
        AT_NULL,        0,
    };
    // clang-format on
  }

  struct Random {
    std::array<uint64_t, 4> offsets;
    std::array<std::byte, 16> for_program;
  };

  Task& task_;
  const Program& program_;
  const Credentials& credentials_;
  const platform::Platform::Layout& layout_;
  Random random_{};
  uint64_t bias_ = 0;
  uint64_t loader_bias_ = 0;
  ProgramImage image_;
  std::vector<Memory::MapRequest> requests_;
  std::vector<Range> tails_;  // Of the pages where data ends and zeros begin.
};

}  // namespace

Result<LoadedProgram> load_program(Task& task, const Program& program,
                                   const Credentials& credentials) {
  return Loader(task, program, credentials).load();
}

}  // namespace cordon::sentry
