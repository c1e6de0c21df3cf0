#include "sentry/fs/synthetic/interface_series.h"

#include "sentry/kernel/task.h"
#include "sentry/socket/network.h"

namespace cordon::sentry::synthetic {
namespace {

class Link final : public Subject {
 public:
  Link(const Task& task, int32_t number)
      : network_(Network::of(task)), index_(static_cast<uint32_t>(number)) {}

  [[nodiscard]] const net::Interface* interface() const {
    const auto network = network_.lock();
    return network ? find_interface(*network, index_) : nullptr;
  }
  [[nodiscard]] bool exists() const override { return interface() != nullptr; }

 private:
  std::weak_ptr<Network> network_;
  uint32_t index_;
};

}  // namespace

std::vector<int32_t> interface_numbers(const Query& query) {
  std::vector<int32_t> numbers;
  for (const net::Interface& interface : interfaces_of(*Network::of(query.task))) {
    numbers.push_back(static_cast<int32_t>(interface.index));
  }
  return numbers;
}

SubjectRef interface_subject(const Query& query, int32_t number) {
  return std::make_shared<Link>(query.task, number);
}

std::string interface_name(const Query& query, int32_t number) {
  return Link(query.task, number).interface()->name;
}

const net::Interface& interface_of(const Query& query) { return *query.about<Link>().interface(); }

}  // namespace cordon::sentry::synthetic
