#include "kvm/microvm/monitor/loader.h"

#include <elf.h>
#include <sys/mman.h>

#include "kvm/microvm/monitor/elf_image.h"
#include "kvm/microvm/protocol/boot.h"
#include "platform/base/arithmetic.h"
#include "platform/base/host_io.h"

namespace cordon::microvm {
namespace {

constexpr uint32_t kData = PROT_READ | PROT_WRITE;
constexpr uint64_t kHeapSize = 1024 * kGiB;
constexpr uint64_t kStackSize = 8 * kMiB;

// Each part starts somewhere in the lower half of a zone of its own.
enum class Zone : uint64_t { kProgram = 1, kShim, kHeap, kStack };
constexpr uint64_t kZoneSize = 16 * kHeapSize;

struct Auxiliary {
  uint64_t type;
  uint64_t value;
};

class Loader {
 public:
  Loader(const SentryMemory& memory, platform::Host& host) : memory_(memory), host_(host) {}

  Range place(Zone zone, uint64_t size, uint64_t alignment = kPageSize) {
    const uint64_t offset = align_down(random<uint64_t>() % (kZoneSize / 2), alignment);
    const Address start{static_cast<uint64_t>(zone) * kZoneSize + offset};
    return {start, start + size};
  }

  // The pages are shared with every other process that runs the file, until they are written.
  Result<void> map_file(const ElfImage& image, Address base, const SharedFd& file) {
    for (const ElfImage::Segment& segment : image.segments) {
      const Address start = base + segment.start;
      const Address zeros = start + segment.file_size;
      const Range whole_zeros{{page_up(zeros.value)}, start + segment.size};
      if (segment.file_size != 0) {
        TRY(apply(platform::Map{.range = {start, whole_zeros.start},
                                .protection = segment.protection,
                                .file = file,
                                .offset = segment.offset}));
      }
      if (segment.protection != kData) continue;
      TRY(memory_.copy_out(zeros, std::vector<std::byte>(whole_zeros.start - zeros)));
      if (!whole_zeros.empty()) TRY(apply(platform::Map{whole_zeros, kData}));
    }
    return {};
  }

  Result<void> map_copy(const ElfImage& image, Address base, Bytes file) {
    for (const ElfImage::Segment& segment : image.segments) {
      const Address start = base + segment.start;
      TRY(fill({start, start + segment.size}, file.subspan(segment.offset, segment.file_size),
               segment.protection));
    }
    return {};
  }

  Result<void> fill(Range range, Bytes contents, uint32_t protection) {
    TRY(apply(platform::Map{range, kData}));
    TRY(memory_.copy_out(range.start, contents));
    return apply(platform::Protect{range, protection});
  }

  // Returns the stack pointer.
  Result<Address> build_stack(Range stack, std::string_view name,
                              std::initializer_list<Auxiliary> auxiliary) {
    TRY(apply(platform::Map{.range = stack, .protection = kData, .sparse = true}));
    const auto seed = random<std::array<uint8_t, 16>>();
    const Address seed_address = stack.end - sizeof seed;
    const Address name_address = seed_address - (name.size() + 1);
    TRY(memory_.write(seed_address, seed));
    TRY(memory_.copy_out(name_address, text_bytes(name)));

    // The count of arguments, the arguments, and an empty environment.
    std::vector<uint64_t> words{1, name_address.value, 0, 0};
    for (const auto& [type, value] : auxiliary) words.insert(words.end(), {type, value});
    words.insert(words.end(), {AT_RANDOM, seed_address.value, AT_NULL, 0});
    const Bytes bytes = std::as_bytes(std::span(words));
    const Address pointer{align_down(name_address.value - bytes.size(), 16)};
    TRY(memory_.copy_out(pointer, bytes));
    return pointer;
  }

 private:
  template <Plain T>
  T random() {
    T value{};
    host_.fill_random(mutable_bytes_of(value));
    return value;
  }

  Result<void> apply(const platform::Change& change) { return memory_.space().apply({&change, 1}); }

  const SentryMemory& memory_;
  platform::Host& host_;
};

Outcome<ElfImage> parse(std::string_view what, Bytes head, uint64_t file_size) {
  Outcome<ElfImage> image = ElfImage::parse(head, file_size);
  if (image.ok()) return image;
  return Failure{"cannot load the microVM's " + std::string(what) + ": " + image.error().message};
}

Outcome<ElfImage> parse_program(const UniqueFd& file) {
  constexpr std::string_view kReading = "cannot read the microVM's program";
  std::array<std::byte, kPageSize> head;
  const size_t size = TRY(host::read_at(file.get(), head, 0).context(kReading));
  const struct stat status = TRY(host::status(file.get()).context(kReading));
  return parse("program", Bytes(head).first(size), static_cast<uint64_t>(status.st_size));
}

}  // namespace

Outcome<Loaded> load_payload(const SentryMemory& memory, const platform::Platform::Layout& layout,
                             platform::Host& host, Monitor::Payload& payload) {
  constexpr std::string_view kFilling = "cannot fill the microVM's memory";
  const ElfImage program = TRY(parse_program(payload.program));
  ElfImage shim{.alignment = kPageSize};
  if (!payload.shim.empty()) shim = TRY(parse("shim", payload.shim, payload.shim.size()));

  Loader loader(memory, host);
  Loaded loaded{.program = loader.place(Zone::kProgram, program.size, program.alignment),
                .shim = loader.place(Zone::kShim, shim.size, shim.alignment)};
  loaded.entry = loaded.program.start + program.entry;
  loaded.shim_entry = loaded.shim.start + shim.entry;
  const Boot boot{.guest = layout.guest,
                  .vdso = layout.vdso,
                  .fp = layout.fp,
                  .hwcap = layout.hwcap,
                  .hwcap2 = layout.hwcap2,
                  .shortcut = layout.shortcut.prologue.empty() ? layout.shortcut.entry : Address{},
                  .heap = loader.place(Zone::kHeap, kHeapSize),
                  .stack = loader.place(Zone::kStack, kStackSize)};
  const Range boot_page{loaded.shim.start - kBootDistance, loaded.shim.start};
  CHECK(layout.guest.contains(Range{loaded.program.start, boot.stack.end}));

  const auto file = std::make_shared<const UniqueFd>(std::move(payload.program));
  TRY(loader.map_file(program, loaded.program.start, file).context(kFilling));
  TRY(loader.map_copy(shim, loaded.shim.start, payload.shim).context(kFilling));
  TRY(loader.fill(boot_page, bytes_of(boot), PROT_READ).context(kFilling));
  const std::initializer_list<Auxiliary> auxiliary{
      {AT_PHDR, loaded.program.start.value + program.headers},
      {AT_PHENT, sizeof(Elf64_Phdr)},
      {AT_PHNUM, program.header_count},
      {AT_PAGESZ, kPageSize},
      {AT_ENTRY, loaded.entry.value},
      {AT_HWCAP, layout.hwcap},
      {AT_HWCAP2, layout.hwcap2},
      {AT_SYSINFO_EHDR, layout.vdso.empty() ? 0 : layout.vdso.start.value},
      {kBootAuxiliary, boot_page.start.value},
  };
  loaded.stack_pointer =
      TRY(loader.build_stack(boot.stack, payload.name, auxiliary).context(kFilling));
  return loaded;
}

}  // namespace cordon::microvm
