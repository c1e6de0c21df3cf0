#include "sentry/syscalls/exec_strings.h"

namespace cordon::sentry {
namespace {

// Reads a page at a time, since neighbouring strings usually share one and each copy is a host
// call.
class PageReader {
 public:
  explicit PageReader(const Task& task) : task_(task) {}

  // What lies from `address` to the end of its page. Good until the next call.
  Result<Bytes> from(Address address) {
    const Address start{page_down(address.value)};
    if (start != loaded_) {
      loaded_.reset();
      TRY(task_.copy_in(start, page_));
      loaded_ = start;
    }
    return Bytes(page_).subspan(address - start);
  }

 private:
  const Task& task_;
  std::optional<Address> loaded_;
  std::array<std::byte, kPageSize> page_{};
};

class ListReader {
 public:
  explicit ListReader(Task& task)
      : task_(task),
        pointers_(task),
        strings_(task),
        room_(argument_space(task)),
        charge_(task.kernel().heap()) {}

  Result<std::vector<std::string>> read(In<Address> list) {
    std::vector<std::string> texts;
    while (!list.is_null()) {
      const In<Address> entry = list[texts.size()];
      const auto whole = load<Address>(TRY(pointers_.from(entry.address)));
      const Address address = whole ? *whole : TRY(entry.read(task_));
      if (address.is_null()) break;
      const size_t size = texts.emplace_back(TRY(read_string(address))).size() + 1;
      if (size + sizeof address > room_) return Errno{E2BIG};
      room_ -= size + sizeof address;
      TRY(charge_.resize(charge_.amount() + 2 * (size + sizeof(std::string))));
    }
    return texts;
  }

  Charge finish() && { return std::move(charge_); }

 private:
  Result<std::string> read_string(Address address) {
    std::string text;
    while (text.size() < kMaxArgumentSize) {
      const std::string_view part = as_text(TRY(strings_.from(address + text.size())));
      const size_t end = part.find('\0');
      text += part.substr(0, end);
      if (end != std::string_view::npos) return text;
    }
    return Errno{E2BIG};
  }

  const Task& task_;
  PageReader pointers_;
  PageReader strings_;
  uint64_t room_;
  Charge charge_;
};

}  // namespace

Result<Charge> read_exec_strings(Task& task, In<Address> arguments, In<Address> environment,
                                 Program& program) {
  ListReader reader(task);
  program.arguments = TRY(reader.read(arguments));
  program.environment = TRY(reader.read(environment));
  return std::move(reader).finish();
}

}  // namespace cordon::sentry
