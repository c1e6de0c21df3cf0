// A platform that runs no code, and holds its caller to the preconditions in platform.h.
#pragma once

#include "tools/fuzz/targets/monitor/director.h"
#include "tools/fuzz/targets/monitor/mock_memory.h"

namespace cordon::fuzz {

// ASan fills new memory of the heap with this. Keep it out of all that the sentry supplies.
inline constexpr std::byte kHeapFiller{0xbe};

class MockPlatform final : public platform::Platform {
 public:
  explicit MockPlatform(Director& director) : director(director) {}
  ~MockPlatform() override { CHECK(guest_spaces == 0); }

  [[nodiscard]] const Layout& layout() const override { return kLayout; }
  Result<std::unique_ptr<platform::AddressSpace>> create_address_space() override;
  Result<void> memory_barrier() override { return wait_for_host(); }

  // Its pages are `sentry_memory`, and start out writable. Its contexts run the director's calls.
  std::unique_ptr<platform::AddressSpace> create_sentry_space();
  // What each slow call starts with.
  Result<void> wait_for_host();

  Director& director;
  MockMemory sentry_memory;
  uint32_t guest_spaces = 0;
  uint32_t guest_contexts = 0;
  uint32_t sentry_threads = 0;
};

}  // namespace cordon::fuzz
