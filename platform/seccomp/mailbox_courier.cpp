#include "platform/seccomp/mailbox_courier.h"

#include <algorithm>

#include "platform/stub/handoff.h"

namespace cordon::platform::seccomp {
namespace {

using stub::Parcel;

constexpr uint32_t kCargoSize = sizeof(stub::Mailbox::cargo);

Range range_of(const Parcel& parcel) { return {{parcel.address}, {parcel.address + parcel.size}}; }

}  // namespace

void MailboxCourier::expect(const InputTable& table) {
  static_assert(sizeof table == sizeof mailbox_.expected);
  copy_bytes(mutable_bytes_of(mailbox_.expected), bytes_of(table));
}

void MailboxCourier::take_inputs(bool is_syscall) {
  input_count_ = 0;
  used_ = 0;
  const size_t claimed = is_syscall ? stub::read_once(mailbox_.input_count) : 0;
  for (const Parcel& shared : std::span(mailbox_.inputs).first(std::min(claimed, inputs_.size()))) {
    const Parcel parcel{stub::read_once(shared.address), stub::read_once(shared.offset),
                        stub::read_once(shared.size)};
    if (parcel.offset > kCargoSize || parcel.size > kCargoSize - parcel.offset ||
        parcel.address > stub::kBase - parcel.size) {
      continue;
    }
    inputs_[input_count_++] = parcel;
    used_ = std::max(used_, parcel.offset + parcel.size);
  }
}

void MailboxCourier::hand_over_outputs() {
  std::copy_n(outputs_.begin(), output_count_, mailbox_.outputs.begin());
  mailbox_.output_count = static_cast<uint8_t>(std::exchange(output_count_, 0));
}

MutableBytes MailboxCourier::contents(const Parcel& parcel) const {
  return std::span(mailbox_.cargo).subspan(parcel.offset, parcel.size);
}

bool MailboxCourier::is_on_its_way(Range range) const {
  return std::ranges::any_of(std::span(outputs_).first(output_count_), [&](const Parcel& parcel) {
    return range_of(parcel).overlaps(range);
  });
}

bool MailboxCourier::fetch(Address from, MutableBytes into) {
  const auto wanted = Range::sized(from, into.size());
  if (!wanted || is_on_its_way(*wanted)) return false;
  for (const Parcel& parcel : std::span(inputs_).first(input_count_)) {
    if (!range_of(parcel).contains(*wanted)) continue;
    copy_bytes(into, contents(parcel).subspan(from.value - parcel.address));
    return true;
  }
  return false;
}

bool MailboxCourier::send(Address to, Bytes from) {
  if (from.size() > kCargoSize - used_) return false;
  const Parcel parcel{to.value, used_, static_cast<uint32_t>(from.size())};
  if (output_count_ != 0 && range_of(outputs_[output_count_ - 1]).end == to) {
    outputs_[output_count_ - 1].size += parcel.size;
  } else if (output_count_ < outputs_.size()) {
    outputs_[output_count_++] = parcel;
  } else {
    return false;
  }
  copy_bytes(contents(parcel), from);
  used_ += parcel.size;
  return true;
}

void MailboxCourier::settle(GuestBytes& memory, Range range) {
  if (!is_on_its_way(range)) return;
  forget_inputs();
  for (const Parcel& parcel : std::span(outputs_).first(std::exchange(output_count_, 0))) {
    memory.write({parcel.address}, contents(parcel));
  }
}

}  // namespace cordon::platform::seccomp
