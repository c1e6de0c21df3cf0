// What the tests of the monitor are written with. Each starts a monitor in a process of its own,
// jailed as Cordon jails it, with the puppet in the sentry's place.
#pragma once

#include <algorithm>
#include <map>
#include <optional>

#include <gtest/gtest.h>

#include "kvm/microvm/monitor/monitor.h"
#include "platform/base/arithmetic.h"
#include "platform/base/function_ref.h"
#include "platform/jail/role.h"
#include "tests/microvm/puppet/orders.h"

namespace cordon::microvm::test {

using enum Call;
using puppet::Arguments;
using puppet::Verb;
using Kind = Change::Kind;

constexpr uint32_t kReadWrite = kReadable | kWritable;
// A guest that `Vm::create_guest` makes has a page of each.
constexpr Address kGuestCode{0x100000};
constexpr Address kGuestData{0x200000};
constexpr Address kGuestCalls = kGuestCode;       // Makes a syscall, again and again.
constexpr Address kGuestSpins = kGuestCode + 16;  // Sets its first byte of data to 1, and spins.

constexpr Range pages(Address start, uint64_t count = 1) {
  return {start, start + count * kPageSize};
}

// The monitor's process, which main.cpp serves. It has these descriptors, and a `Setup` waits on
// the first.
inline constexpr const char* kRoleName = "test-monitor";
enum RoleHandle {
  kOrderHandle = jail::kFirstHandle,
  kHatchHandle,
  kProgramHandle,
  kShimHandle,
  kDeviceHandle
};
struct Setup {
  Limits limits;
  uint32_t over_seccomp;
};
// It fills its heap and its stack with this byte before it makes the monitor.
inline constexpr uint8_t kMonitorsOwnByte = 0xa7;
extern bool over_seccomp;

// Ends the test if the result is an error.
template <class T>
T must(Result<T> result) {
  if (!result.ok()) throw std::runtime_error(result.error().text());
  return result.take();
}

// Polls until the condition holds, and ends the test if it never does.
void eventually(FunctionRef<bool()> condition);

std::string contents_of(const std::string& path);

struct Ends {
  UniqueFd first;  // Of a pipe, the one that reads.
  UniqueFd second;
};
Ends create_pipe();
Ends create_socket_pair();
void send_packet(const UniqueFd& socket, std::string_view text, const std::vector<int>& fds = {});

// As a register holds it.
inline uint64_t raw(Address address) { return address.value; }
template <class T>
uint64_t raw(T value) {
  return static_cast<uint64_t>(value);
}

// One thread of the puppet. A call gives what the monitor left in rax.
class Puppet {
 public:
  explicit Puppet(UniqueFd socket) : socket_(std::move(socket)) {}

  template <class Number, class... Values>
  int64_t call(Number number, Values... values) {
    begin(number, values...);
    return finish();
  }
  int64_t call_with(Call number, const Arguments& arguments);
  // For a call that must succeed.
  template <class... Values>
  Handle done(Call number, Values... values) {
    const int64_t result = call(number, values...);
    if (result < 0) throw std::runtime_error(Errno{static_cast<int>(-result)}.text());
    return static_cast<Handle>(result);
  }
  // Returns how often each result came.
  template <class... Values>
  std::map<int64_t, uint64_t> repeat(uint64_t count, Call number, Values... values) {
    order(Verb::kRepeat, raw(number), {raw(values)...}, count);
    return finish_tally();
  }

  // These leave the thread at work, until one of the `finish` functions.
  template <class Number, class... Values>
  void begin(Number number, Values... values) {
    order(Verb::kCall, raw(number), {raw(values)...});
  }
  void order(Verb verb, uint64_t number, const Arguments& arguments, uint64_t count = 0,
             Bytes data = {});
  [[nodiscard]] bool has_answered() const;
  int64_t finish() { return receive_answer().result; }
  std::map<int64_t, uint64_t> finish_tally();

  // By the puppet's own instructions, so a fault ends the VM.
  void store(Address to, Bytes from);
  std::string load(Address from, size_t size);

 protected:
  void receive(MutableBytes into);

  UniqueFd socket_;

 private:
  puppet::Answer receive_answer();
};

struct Options {
  Limits limits;
  std::string program = contents_of(PUPPET_PATH);
  std::string shim;
};

// A monitor, and the puppet's first thread. Unless `ending` has been asked for, its destructor
// shows that the monitor is still sound: it runs a guest, serves a file, and exits as it is told.
class Vm : public Puppet {
 public:
  struct Guest {
    Handle space;
    Handle context;
  };

  explicit Vm(const Options& options = {});
  ~Vm();

  // How the monitor's process ends with this payload, which must not get as far as its greeting.
  static std::string refusal_of(const Options& options);
  // Waits for the process, and gives its status and whatever it wrote to its diagnostics.
  std::string ending();
  [[nodiscard]] pid_t pid() const;

  // Fresh zeros in the puppet's memory.
  Address reserve(size_t size);
  Address put_bytes(Bytes bytes);
  Address put_text(std::string_view text) { return put_bytes(text_bytes(text)); }
  template <Plain T>
  Address put(const T& value) {
    return put_bytes(bytes_of(value));
  }
  template <Plain T>
  T get(Address from) {
    return *cordon::load<T>(text_bytes(load(from, sizeof(T))));
  }
  // A page of the puppet's heap, with nothing mapped on either side.
  Address map_page(uint32_t protection);

  int64_t change(Handle space, const std::vector<Change>& changes);
  // Hands the file to the monitor, as a gofer would.
  Handle give(UniqueFd file);
  Puppet start_thread();
  // What `start_thread` does before its call. Returns where the registers are.
  std::pair<Puppet, Address> prepare_thread();
  Guest create_guest();
  // Returns where the `Run` is.
  Address prepare_run(Address entry);
  // Runs on past interruptions.
  Run run(Handle context, Address state);
  Stop::Reason reason_in(Address state) { return get<Run>(state).stop.reason; }

  puppet::Greeting greeting{};
  const Boot& boot = greeting.boot;

 private:
  struct Unready {};
  Vm(const Options& options, Unready);
  void expect_sound();

  UniqueFd hatch_;
  UniqueFd diagnostics_;
  std::optional<jail::Role> role_;
  uint64_t reserved_ = 0;
  uint64_t mapped_pages_ = 0;
  Address changes_;
};

}  // namespace cordon::microvm::test
