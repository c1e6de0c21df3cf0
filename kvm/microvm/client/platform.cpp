// The platform and its address spaces.
#include <sys/auxv.h>
#include <sys/mman.h>

#include <algorithm>
#include <vector>

#include "kvm/microvm/client/ask.h"
#include "kvm/microvm/client/client.h"
#include "kvm/microvm/client/context.h"
#include "kvm/microvm/protocol/boot.h"
#include "platform/base/arithmetic.h"

namespace cordon::microvm {
namespace {

using Kind = Change::Kind;

uint32_t bit_if(bool condition, uint32_t bit) { return condition ? bit : 0; }

uint32_t encode_protection(uint32_t protection) {
  return bit_if((protection & PROT_READ) != 0, kReadable) |
         bit_if((protection & PROT_WRITE) != 0, kWritable) |
         bit_if((protection & PROT_EXEC) != 0, kExecutable);
}

Change encode(const platform::Map& map) {
  Change change{Kind::kMap,
                bit_if(map.shared, Change::kShared) | bit_if(map.populate, Change::kPopulated) |
                    bit_if(map.sparse, Change::kSparse),
                map.range, encode_protection(map.protection)};
  if (map.file) {
    change.options |= Change::kFromFile;
    change.file = map.file->get();
    change.offset = map.offset;
  }
  return change;
}

Change encode(const platform::Unmap& unmap) { return {Kind::kUnmap, 0, unmap.range}; }

Change encode(const platform::Protect& protect) {
  return {Kind::kProtect, 0, protect.range, encode_protection(protect.protection)};
}

Change encode(const platform::Move& move) {
  return {.kind = Kind::kMove,
          .options = bit_if(move.keep_source, Change::kKeepSource),
          .range = move.from,
          .to = move.to};
}

Change encode(const platform::Populate& populate) {
  return {Kind::kPopulate, bit_if(populate.for_writing, Change::kForWriting), populate.range};
}

Change encode(const platform::Discard& discard) { return {Kind::kDiscard, 0, discard.range}; }

Change encode(const platform::Pin& pin) {
  using When = platform::Pin::When;
  if (pin.when == When::kNever) return {Kind::kUnpin, 0, pin.range};
  return {Kind::kPin, bit_if(pin.when == When::kOnTouch, Change::kOnTouch), pin.range};
}

class ClientSpace final : public platform::AddressSpace {
 public:
  explicit ClientSpace(uint64_t handle) : handle_(handle) {}

  static Result<std::unique_ptr<AddressSpace>> create(Handle parent) {
    return std::make_unique<ClientSpace>(TRY(ask(Call::kCreateSpace, parent)));
  }

  Result<void> apply(std::span<const platform::Change> changes) override {
    std::vector<Change> requests;
    requests.reserve(changes.size());
    for (const platform::Change& change : changes) {
      requests.push_back(std::visit([](const auto& kind) { return encode(kind); }, change));
    }
    for (std::span rest(requests); !rest.empty();) {
      // None is left to go alone, since its failure would then not end the address space.
      const size_t count = rest.size() <= kMaxChanges ? rest.size() : kMaxChanges - 1;
      TRY(ask(Call::kChange, handle_.get(), rest.data(), count));
      rest = rest.subspan(count);
    }
    return {};
  }

  Result<std::unique_ptr<AddressSpace>> fork() override { return create(handle_.get()); }

  Result<std::unique_ptr<platform::Context>> create_context() override {
    return create_client_context(handle_.get());
  }

  size_t read(Address from, MutableBytes into) override {
    return copy(Direction::kFromSpace, from, into);
  }
  size_t write(Address to, Bytes from) override { return copy(Direction::kToSpace, to, from); }

  Result<bool> compare_exchange(Address word, uint32_t expected, uint32_t desired) override {
    return TRY(ask(Call::kCompareExchange, handle_.get(), word, expected, desired)) != 0;
  }

  Result<void> residency(Address start, MutableBytes pages) override {
    for (size_t done = 0; done < pages.size(); done += kMaxTransfer) {
      TRY(ask(Call::kMeasure, handle_.get(), start + done * kPageSize, &pages[done],
              std::min(pages.size() - done, size_t{kMaxTransfer}), Gauge::kPeak));
    }
    return {};
  }

  Result<uint64_t> peak_resident_size() override {
    return ask(Call::kMeasure, handle_.get(), Address{}, nullptr, 0, Gauge::kPeak);
  }

  Result<uint64_t> private_size() override {
    return ask(Call::kMeasure, handle_.get(), Address{}, nullptr, 0, Gauge::kPrivate);
  }

 private:
  size_t copy(Direction direction, Address start, Bytes buffer) {
    size_t done = 0;
    while (done < buffer.size()) {
      const size_t wanted = std::min(buffer.size() - done, size_t{kMaxTransfer});
      const size_t copied =
          ask(Call::kCopy, handle_.get(), direction, start + done, &buffer[done], wanted)
              .value_or(0);
      done += copied;
      if (copied < wanted) break;
    }
    return done;
  }

  UniqueHandle handle_;
};

class ClientPlatform final : public platform::Platform {
 public:
  explicit ClientPlatform(const Boot& boot)
      : layout_{boot.guest, boot.vdso, boot.fp, boot.hwcap, boot.hwcap2, {.entry = boot.shortcut}} {
  }

  [[nodiscard]] const Layout& layout() const override { return layout_; }

  Result<std::unique_ptr<platform::AddressSpace>> create_address_space() override {
    return ClientSpace::create(kNoHandle);
  }

  Result<void> memory_barrier() override {
    TRY(ask(Call::kBarrier));
    return {};
  }

  Result<Exits> count_exits() override {
    const UniqueHandle any(TRY(ask(Call::kCreateSpace, kNoHandle)));
    const auto read = [&](Gauge gauge) {
      return ask(Call::kMeasure, any.get(), Address{}, nullptr, 0, gauge);
    };
    const uint64_t faults = TRY(read(Gauge::kFaults));
    return Exits{TRY(read(Gauge::kExits)), faults};
  }

 private:
  Layout layout_;
};

}  // namespace

Address shortcut_entry() {
  static const auto* const kBoot = reinterpret_cast<const Boot*>(getauxval(kBootAuxiliary));
  return kBoot->shortcut;
}

Outcome<std::unique_ptr<platform::Platform>> create_client_platform() {
  const auto* boot = reinterpret_cast<const Boot*>(getauxval(kBootAuxiliary));
  if (boot == nullptr) return Failure{"this sentry runs only inside a microVM"};
  return std::make_unique<ClientPlatform>(*boot);
}

}  // namespace cordon::microvm
