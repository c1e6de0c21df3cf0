#include "sentry/fs/synthetic/interface_series.h"

#include "sentry/kernel/task.h"

namespace cordon::sentry::synthetic {
namespace {

class Link final : public Subject {
 public:
  Link(Kernel& kernel, int32_t number) : kernel_(kernel), index_(static_cast<uint32_t>(number)) {}

  [[nodiscard]] const net::Interface* interface() const { return find_interface(kernel_, index_); }
  [[nodiscard]] bool exists() const override { return interface() != nullptr; }

 private:
  Kernel& kernel_;
  uint32_t index_;
};

}  // namespace

std::vector<int32_t> interface_numbers(const Query& query) {
  std::vector<int32_t> numbers;
  for (const net::Interface& interface : interfaces_of(query.task.kernel())) {
    numbers.push_back(static_cast<int32_t>(interface.index));
  }
  return numbers;
}

SubjectRef interface_subject(const Query& query, int32_t number) {
  return std::make_shared<Link>(query.task.kernel(), number);
}

std::string interface_name(const Query& query, int32_t number) {
  return Link(query.task.kernel(), number).interface()->name;
}

const net::Interface& interface_of(const Query& query) { return *query.about<Link>().interface(); }

}  // namespace cordon::sentry::synthetic
