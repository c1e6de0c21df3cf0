#pragma once

#include <map>

#include "platform/platform.h"
#include "tools/fuzz/machine/host_file.h"

namespace cordon::fuzz {

// A guest's memory as a table in the heap. Breaking a precondition of platform.h is a finding.
class SimulatedSpace final : public platform::AddressSpace {
 public:
  using Contexts = std::function<std::unique_ptr<platform::Context>(SimulatedSpace&)>;
  static constexpr Range kGuest{{0x10000}, {0x7fff'0000'0000}};

  explicit SimulatedSpace(Contexts contexts) : contexts_(std::move(contexts)) {}

  Result<void> apply(std::span<const platform::Change> changes) override;
  Result<std::unique_ptr<AddressSpace>> fork() override;
  Result<std::unique_ptr<platform::Context>> create_context() override;
  size_t read(Address from, MutableBytes into) override;
  size_t write(Address to, Bytes from) override;
  Result<bool> compare_exchange(Address word, uint32_t expected, uint32_t desired) override;
  Result<void> residency(Address start, MutableBytes pages) override;
  Result<uint64_t> peak_resident_size() override { return private_size(); }
  Result<uint64_t> private_size() override { return private_pages_.count() * kPageSize; }

  // What the CPU would raise for an access that needs `protection`.
  [[nodiscard]] std::optional<platform::Stop::Fault> fault_at(Address address,
                                                              uint32_t protection) const;
  [[nodiscard]] bool is_dead() const { return is_dead_; }

 private:
  struct Area {
    Range range;
    uint32_t protection = 0;
    bool is_shared = false;
    bool may_write = true;
    std::shared_ptr<HostFile> file;
    uint64_t offset = 0;

    [[nodiscard]] uint64_t offset_of(Address address) const {
      return offset + (address - range.start);
    }
  };
  using Areas = std::map<Address, Area>;

  Result<void> change(const platform::Map& map);
  Result<void> change(const platform::Unmap& unmap);
  Result<void> change(const platform::Protect& protect);
  Result<void> change(const platform::Move& move);
  Result<void> change(const platform::Populate& populate);
  Result<void> change(const platform::Discard& discard);
  Result<void> change(const platform::Pin& pin);

  [[nodiscard]] const Area* find(Address address) const;
  [[nodiscard]] bool covers(Range range) const;
  void split_at(Address address);
  // The areas within `range`, once none crosses its ends.
  std::pair<Areas::iterator, Areas::iterator> isolate(Range range);
  bool write_in_page(Address to, Bytes from);

  Contexts contexts_;
  Areas areas_;
  Pages private_pages_;  // By address.
  bool is_dead_ = false;
};

}  // namespace cordon::fuzz
