#pragma once

#include <atomic>
#include <memory>
#include <vector>

#include "platform/base/budget.h"
#include "platform/platform.h"
#include "sentry/kernel/lock.h"
#include "sentry/mm/mapping.h"

namespace cordon::sentry {

class IoContext;
class Patcher;
class SpareContexts;

// Where exec put things.
struct ProgramImage {
  std::shared_ptr<File> executable;
  Range code;
  Range data;
  Range arguments;
  Range environment;
  Address stack_start;
  Address stack_top;
  Address heap_start;
  Address mmap_top;
  std::vector<uint64_t> auxiliary_vector;
};

// A guest address space: the table of its mappings, and the rules for changing them. The platform
// does the paging. Ranges are whole pages, and changes take kAddressSpace.
class Memory : public std::enable_shared_from_this<Memory> {
 public:
  static constexpr size_t kMaxMappings = 65530;

  enum class Placement { kAnywhere, kLow2GiB, kExactly, kExactlyIfFree };

  struct MapRequest {
    Address address;  // A hint, unless the placement says otherwise.
    uint64_t size = 0;
    Placement placement = Placement::kAnywhere;
    bool populate = false;
    bool sparse = false;
    Mapping mapping;  // But for its range and backing.
    std::shared_ptr<Backing> backing;
  };

  struct RemapRequest {
    Range from;
    uint64_t new_size;
    bool may_move;
    bool keep_source;
    std::optional<Address> destination;
  };

  // Names a word whichever address space it is seen from.
  struct WordIdentity {
    std::shared_ptr<const void> object;
    uint64_t offset;
  };

  Memory(Kernel& kernel, std::unique_ptr<platform::AddressSpace> space);
  ~Memory();
  // A new address space with exactly these mappings, laid down in order.
  static Result<std::shared_ptr<Memory>> create(Task& task, std::span<const MapRequest> requests);
  Result<std::shared_ptr<Memory>> fork(Task& task);

  // For reading and writing the guest's bytes, which needs no lock.
  [[nodiscard]] platform::AddressSpace& space() const { return *space_; }
  // For the last owner, just before it lets go.
  std::unique_ptr<platform::AddressSpace> take_space();
  [[nodiscard]] const MappingTable& mappings() const { return table_; }
  // Differs after a change has begun that may take a page away. It can be read without the lock.
  [[nodiscard]] uint64_t version() const { return version_.load(std::memory_order_relaxed); }
  // Until that change is over, the table says more than is true.
  [[nodiscard]] bool is_changing() const { return is_changing_; }
  [[nodiscard]] Patcher& patcher() const { return *patcher_; }
  [[nodiscard]] SpareContexts& spare_contexts() const { return *spare_contexts_; }
  [[nodiscard]] Address program_break() const { return break_; }
  [[nodiscard]] uint64_t locked_size() const;
  // An upper bound, in bytes: the most that has been resident at once.
  uint64_t resident_size(Task& task);

  Result<Address> map(Task& task, const MapRequest& request);
  Result<void> unmap(Task& task, Range range);
  Result<void> protect(Task& task, Range range, uint32_t protection);
  Result<Address> remap(Task& task, const RemapRequest& request);
  // Returns the break, which stays where it was if it cannot move.
  Address set_break(Task& task, Address wanted);
  // Makes the stack as large as RLIMIT_STACK now allows, if there is room.
  void grow_stack(Task& task, uint64_t limit);
  // For a fault at `address`: extends a MAP_GROWSDOWN mapping to it, if Linux would.
  bool grow_down(Task& task, Address address);
  Result<void> advise(Task& task, Range range, int advice);
  Result<void> sync(Task& task, Range range, bool wait, bool invalidate);
  // From now on the calls that would unmap, move or protect any of it give EPERM.
  Result<void> seal(Task& task, Range range);
  Result<void> set_locked(Task& task, Range range, platform::Pin::When when);
  Result<void> set_all_locked(Task& task, platform::Pin::When when);
  Result<void> residency(Task& task, Address start, MutableBytes pages);

  // For debuggers: copies within one page, even if its protection does not allow that. The writes
  // of a shared mapping would reach its file, so those must be allowed. EFAULT.
  Result<void> force_read(Task& task, Address from, MutableBytes into);
  Result<void> force_write(Task& task, Address to, Bytes from);

  // EFAULT unless the word is mapped.
  Result<WordIdentity> identify(Address word);
  Result<bool> compare_exchange(Task& task, Address word, uint32_t expected, uint32_t desired);
  // See Backing::move_shared_mappings.
  void replace_backing(Task& task, const Backing& old, const std::shared_ptr<Backing>& successor);

  [[nodiscard]] uint64_t id() const { return id_; }
  void set_image(ProgramImage image);
  [[nodiscard]] const ProgramImage& image() const { return image_; }

  platform::Pin::When lock_future_mappings = platform::Pin::When::kNever;
  // The kinds of membarrier that the program has said it will use.
  uint32_t registered_barriers = 0;
  // Those of io_setup, by the addresses that name them. A fork has none.
  std::map<Address, std::shared_ptr<IoContext>> io_contexts;

 private:
  friend class Patcher;

  // Nothing can end a change that brings pages in, so none is larger than this.
  static constexpr uint64_t kPagingStep = 16 << 20;

  [[nodiscard]] Range guest_range() const;
  [[nodiscard]] std::vector<Mapping> parts_of(Range range) const;
  Mapping make_mapping(const MapRequest& request, Address start);
  Result<Address> place(const MapRequest& request) const;
  Result<void> check_growth(const Task& task, uint64_t size, const Mapping& like) const;
  Result<void> check_locking(const Task& task, uint64_t more) const;
  Result<void> check_unsealed(Range range) const;
  Result<void> force(Task& task, Address address, uint32_t access, FunctionRef<bool()> copy);
  Result<void> make_room_in_table(size_t more = 2);
  Result<void> apply(Task& task, const platform::Change& change);
  Result<void> apply_in_steps(Task& task, Range range, FunctionRef<platform::Change(Range)> change);
  Result<void> populate(Task& task, Range range, bool for_writing);
  Result<Address> map_held(Task& task, const MapRequest& request);
  Result<void> unmap_held(Task& task, Range range);
  Result<void> pin(Task& task, Range range, platform::Pin::When when);
  Result<Address> resize_or_move(Task& task, const RemapRequest& request);
  Result<void> advise_part(Task& task, const Mapping& part, int advice);

  Kernel& kernel_;
  uint64_t id_;
  std::unique_ptr<platform::AddressSpace> space_;
  SleepingMutex mutex_;
  MappingTable table_;
  Charge charge_;
  ProgramImage image_;
  Address break_;
  std::atomic<uint64_t> version_ = 0;
  bool is_changing_ = false;
  std::unique_ptr<Patcher> patcher_;
  std::unique_ptr<SpareContexts> spare_contexts_;
};

}  // namespace cordon::sentry
