#include "platform/courier/cargo_courier.h"

#include <algorithm>

namespace cordon::platform {
namespace {

template <class T>
T read_once(const T& shared) {
  return __atomic_load_n(&shared, __ATOMIC_RELAXED);
}

Range range_of(const Parcel& parcel) { return {{parcel.address}, {parcel.address + parcel.size}}; }

}  // namespace

void CargoCourier::expect(const InputTable& table) {
  static_assert(sizeof table == sizeof cargo_.expected);
  copy_bytes(mutable_bytes_of(cargo_.expected), bytes_of(table));
}

void CargoCourier::take_inputs(bool is_syscall) {
  input_count_ = 0;
  used_ = 0;
  const size_t claimed = is_syscall ? read_once(cargo_.manifest.input_count) : 0;
  for (const Parcel& shared :
       std::span(cargo_.manifest.inputs).first(std::min(claimed, inputs_.size()))) {
    const Parcel parcel{read_once(shared.address), read_once(shared.offset),
                        read_once(shared.size)};
    if (!Cargo::has_room_for(parcel) || !Range::sized({parcel.address}, parcel.size)) {
      continue;
    }
    inputs_[input_count_++] = parcel;
    used_ = std::max(used_, parcel.offset + parcel.size);
  }
}

void CargoCourier::hand_over_outputs() {
  std::copy_n(outputs_.begin(), output_count_, cargo_.manifest.outputs.begin());
  const auto count = static_cast<uint32_t>(std::exchange(output_count_, 0));
  if (cargo_.manifest.output_count != count) cargo_.manifest.output_count = count;
}

MutableBytes CargoCourier::contents(const Parcel& parcel) const {
  return std::span(cargo_.bytes).subspan(parcel.offset, parcel.size);
}

bool CargoCourier::is_on_its_way(Range range) const {
  return std::ranges::any_of(std::span(outputs_).first(output_count_), [&](const Parcel& parcel) {
    return range_of(parcel).overlaps(range);
  });
}

bool CargoCourier::fetch(Address from, MutableBytes into) {
  const auto wanted = Range::sized(from, into.size());
  if (!wanted || is_on_its_way(*wanted)) return false;
  for (const Parcel& parcel : std::span(inputs_).first(input_count_)) {
    if (!range_of(parcel).contains(*wanted)) continue;
    copy_bytes(into, contents(parcel).subspan(from.value - parcel.address));
    return true;
  }
  return false;
}

bool CargoCourier::send(Address to, Bytes from) {
  if (from.size() > Cargo::kCapacity - used_) return false;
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

void CargoCourier::settle(GuestBytes& memory, Range range) {
  if (!is_on_its_way(range)) return;
  forget_inputs();
  for (const Parcel& parcel : std::span(outputs_).first(std::exchange(output_count_, 0))) {
    memory.write({parcel.address}, contents(parcel));
  }
}

}  // namespace cordon::platform
