#include "tools/cordon/replay/compare.h"

#include <sys/syscall.h>

#include <algorithm>
#include <map>

#include "tools/cordon/replay/words.h"
#include "tools/fuzz/program/survey.h"

namespace cordon::replay {
namespace {

using program::Call;

bool is_among(int64_t number, std::initializer_list<int> numbers) {
  return std::ranges::find(numbers, number) != numbers.end();
}

bool is_descriptor(const describe::Type* type) {
  return type != nullptr && type->is_sort_of(*program::catalog().find_type("fd"));
}

// How far the answers about a file can be compared. Each says less than the one before.
enum class Nature : uint8_t {
  kPlain,
  kDevice,   // The jail has the host's, on a read-only mount.
  kVarying,  // Only success and errors mean anything.
};

// Follows files from their names to descriptors and to the current directory. It does not tell one
// task's from another's.
class Natures {
 public:
  explicit Natures(const Script& script) : script_(script) {}

  // Of all that the call names.
  [[nodiscard]] Nature of(const Call& call) const {
    Nature nature = Nature::kPlain;
    program::visit_values(call, [&](const program::Value& value, const describe::Type* place) {
      if (value.kind == program::Value::Kind::kText) {
        nature = std::max(nature, of_path(value.text, place));
      } else if (is_descriptor(place)) {
        nature = std::max(nature, of_descriptor(descriptor_in(value)));
      }
    });
    return nature;
  }

  void note(size_t index, const Fate& fate) {
    const Call& call = script_.program.calls[index];
    const program::Step& step = script_.steps[index];
    if (call.result) results_[*call.result] = fate.result;
    if (is_partial_listing(step, fate) && !call.arguments.empty()) {
      descriptors_[descriptor_in(call.arguments[0])] = Nature::kVarying;
    }
    if (!fate.has_succeeded()) return;
    const Nature nature = step.number == SYS_timerfd_create ? Nature::kVarying : of(call);
    if (is_descriptor(call.signature().result)) descriptors_[fate.result] = nature;
    if (step.number == SYS_close && !call.arguments.empty()) {
      descriptors_.erase(descriptor_in(call.arguments[0]));
    }
    if (is_among(step.number, {SYS_chdir, SYS_fchdir})) directory_ = nature;
    // Any name might now lead there.
    if (is_among(step.number, {SYS_symlink, SYS_symlinkat})) links_ = std::max(links_, nature);
  }

 private:
  [[nodiscard]] Nature of_path(std::string_view text, const describe::Type* place) const {
    if (text.starts_with("/proc") || text.ends_with("random")) return Nature::kVarying;
    if (text.starts_with("/dev")) return Nature::kDevice;
    if (place == nullptr || place->inner == nullptr || place->inner->name != "path") {
      return Nature::kPlain;
    }
    return text.starts_with('/') ? links_ : std::max(links_, directory_);
  }

  [[nodiscard]] int64_t descriptor_in(const program::Value& value) const {
    const auto result = results_.find(value.variable);
    if (value.kind != program::Value::Kind::kVariable) return static_cast<int32_t>(value.number);
    return result == results_.end() ? -1 : result->second + static_cast<int32_t>(value.number);
  }

  [[nodiscard]] Nature of_descriptor(int64_t fd) const {
    const auto found = descriptors_.find(fd);
    return found == descriptors_.end() ? Nature::kPlain : found->second;
  }

  const Script& script_;
  std::map<program::Variable, int64_t> results_;
  std::map<int64_t, Nature> descriptors_;
  Nature directory_ = Nature::kPlain;
  Nature links_ = Nature::kPlain;
};

bool has_varying_result(const Call& call, const Fate& one, const Fate& other) {
  const describe::Type* type = call.signature().result;
  if (type != nullptr && type->name == "address") return true;
  const int32_t number = call.call->number;
  if (is_among(number, {SYS_time, SYS_times, SYS_timer_getoverrun})) return true;
  // How much a socket or a terminal takes at once depends on the sizes of its buffers.
  constexpr int64_t kLeastBuffer = 4 * kKiB;
  if (std::min(one.result, other.result) < kLeastBuffer) return false;
  return one.has_blocked || other.has_blocked ||
         is_among(number, {SYS_sendto, SYS_sendmsg, SYS_recvfrom, SYS_recvmsg});
}

bool has_varying_outputs(int32_t number) {
  return is_among(number, {SYS_time, SYS_gettimeofday, SYS_getrandom, SYS_mincore});
}

using Sides = std::optional<std::pair<std::string, std::string>>;

Sides compare_outputs(const program::Step& step, const Fate& ours, const Fate& theirs) {
  const std::vector<Detail> left = details_of(step, ours);
  const std::vector<Detail> right = details_of(step, theirs);
  for (size_t index = 0; index < std::min(left.size(), right.size()); ++index) {
    const std::string& one = left[index].text;
    const std::string& other = right[index].text;
    if (left[index].varies || right[index].varies || one == other) continue;
    const auto focus = static_cast<size_t>(std::ranges::mismatch(one, other).in1 - one.begin());
    return {{"gives " + spell(left[index], focus), "gives " + spell(right[index], focus)}};
  }
  return std::nullopt;
}

// A task that stops its own process does so just before its call returns, or just after. Its next
// call is then skipped, or waits.
bool is_race_with_stop(int32_t number, const Fate& one, const Fate& other) {
  const bool signals = is_among(
      number, {SYS_kill, SYS_tkill, SYS_tgkill, SYS_rt_sigqueueinfo, SYS_rt_tgsigqueueinfo});
  return one.kind == Fate::Kind::kBlocked &&
         (other.kind == Fate::Kind::kTaskBusy || (signals && other.has_succeeded()));
}

Sides compare_call(const Call& call, const program::Step& step, Nature nature, const Fate& ours,
                   const Fate& theirs) {
  const Sides outcomes{{outcome_of(call, ours), outcome_of(call, theirs)}};
  if (is_race_with_stop(step.number, ours, theirs) ||
      is_race_with_stop(step.number, theirs, ours)) {
    return std::nullopt;
  }
  if (!ours.has_succeeded() || !theirs.has_succeeded()) {
    const bool is_same_death = ours.kind == Fate::Kind::kDied && theirs.kind == ours.kind &&
                               (ours.signal == 0 || theirs.signal == 0);
    return is_same_death || outcomes->first == outcomes->second ? std::nullopt : outcomes;
  }
  if (nature == Nature::kVarying || is_partial_listing(step, ours)) return std::nullopt;
  if (nature == Nature::kDevice && is_listing(step)) return std::nullopt;
  if (ours.result != theirs.result) {
    return has_varying_result(call, ours, theirs) ? std::nullopt : outcomes;
  }
  return has_varying_outputs(step.number) ? std::nullopt : compare_outputs(step, ours, theirs);
}

}  // namespace

std::vector<Difference> compare(const Script& script, const Trace& on_cordon,
                                const Trace& on_linux) {
  Natures natures(script);
  std::vector<Difference> differences;
  for (size_t index = 0; index < script.steps.size(); ++index) {
    if (!script.omissions[index].empty()) continue;
    const Call& call = script.program.calls[index];
    const Nature nature = natures.of(call);
    if (const Sides sides = compare_call(call, script.steps[index], nature, on_cordon.fates[index],
                                         on_linux.fates[index])) {
      const bool is_refusal = is_among(-on_linux.fates[index].result, {EROFS, EBUSY, EXDEV, EPERM});
      differences.push_back(
          {index, sides->first, sides->second, nature != Nature::kPlain && is_refusal});
    }
    natures.note(index, on_cordon.fates[index]);
  }
  // A call that has blocked on both sides ends as later ones make it.
  std::stable_partition(differences.begin(), differences.end(), [&](const Difference& difference) {
    return !on_cordon.fates[difference.index].has_blocked ||
           !on_linux.fates[difference.index].has_blocked;
  });
  return differences;
}

}  // namespace cordon::replay
