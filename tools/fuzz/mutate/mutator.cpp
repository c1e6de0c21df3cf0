#include "tools/fuzz/mutate/mutator.h"

#include "tools/fuzz/mutate/generator.h"
#include "tools/fuzz/mutate/vocabulary.h"

namespace cordon::fuzz {
namespace {

using describe::Type;
using program::Call;
using program::Value;
using Kind = Value::Kind;

class Mutator {
 public:
  explicit Mutator(Dice& dice) : dice_(dice) {}

  void add(program::Program other) { draft_.insert(any_position(), std::move(other), {}); }

  // Programs would otherwise grow with each crossing.
  void splice(program::Program other) {
    if (!calls().empty()) calls().erase(at(dice_.below(calls().size()) + 1), calls().end());
    other.calls.resize(dice_.below(other.calls.size() + 1));
    add(std::move(other));
  }

  void change() {
    if (calls().empty()) return insert_calls();
    const size_t roll = dice_.below(100);
    const size_t index = dice_.below(calls().size());
    if (roll < 36) return insert_calls();
    if (roll < 66) return change_value(index);
    if (roll < 74) return remove(index);
    if (roll < 79) return repeat(index);
    if (roll < 82) return std::swap(calls()[index], dice_.pick(calls()));
    if (roll < 86) return change_task(index);
    if (roll < 91) return meddle(calls()[index].meddling);
    race(dice_.percent(50) ? index : add_user_of_result(index));
  }

  // Empty if it is too long.
  std::string finish(size_t max_size) && {
    std::string text = print(std::move(draft_).finish(dice_));
    return text.size() <= max_size ? text : std::string();
  }

 private:
  std::vector<Call>& calls() { return draft_.calls; }
  std::vector<Call>::iterator at(size_t index) {
    return calls().begin() + static_cast<ptrdiff_t>(index);
  }

  // Late ones have more to work with.
  size_t any_position() {
    return std::max(dice_.below(calls().size() + 1), dice_.below(calls().size() + 1));
  }

  Task any_task(size_t position) {
    const std::vector<Task> tasks = draft_.tasks(position);
    return dice_.pick(tasks);
  }

  // Those that the call sets or uses.
  std::vector<program::Variable> variables_of(size_t index) {
    std::vector<program::Variable> found;
    if (calls()[index].result) found.push_back(*calls()[index].result);
    for (const Node& node : nodes_of(calls()[index])) {
      if (node.value->kind == Kind::kVariable || node.value->kind == Kind::kCapture)
        found.push_back(node.value->variable);
    }
    return found;
  }

  void add_related_call(Generator& generator, const std::vector<program::Variable>& variables) {
    if (variables.empty()) return generator.add_call_on_paths();
    generator.add_call_that_takes(dice_.pick(variables));
  }

  void insert_calls() {
    const size_t position = any_position();
    Generator generator(draft_, dice_, position, any_task(position));
    do {
      if (const std::span all = recipes(); dice_.percent(12)) {
        generator.add_recipe(dice_.pick(all));
      } else if (generator.position() != 0 && dice_.percent(55)) {
        add_related_call(generator, variables_of(dice_.below(generator.position())));
      } else {
        generator.add_any_call();
      }
    } while (dice_.percent(35));
  }

  void change_value(size_t index) {
    // The generator may insert calls, so this one is set aside.
    Call call = std::move(calls()[index]);
    calls().erase(at(index));
    Generator generator(draft_, dice_, index, call.task);
    if (const std::vector<Node> nodes = nodes_of(call); !nodes.empty()) {
      const Node node = dice_.pick(nodes);
      if (dice_.percent(60) || !adjust(*node.value, *node.type))
        *node.value = generator.value(*node.type);
    }
    calls().insert(at(generator.position()), std::move(call));
  }

  // False if there is no small change to make.
  bool adjust(Value& value, const Type& type) {
    if (value.kind == Kind::kNumber && type.kind == Type::Kind::kInteger) {
      const bool has_flags = type.meaning == Type::Meaning::kFlags && !type.constants.empty();
      if (has_flags || dice_.percent(30)) {
        value.number ^= has_flags ? dice_.pick(type.constants).value
                                  : uint64_t{1} << dice_.below(8 * type.size);
      } else {
        value.number = dice_.percent(50) ? value.number + dice_.below(9) - 4 : odd_number(dice_);
      }
      value.number = type.narrow(value.number);
    } else if (value.kind == Kind::kAuto) {
      value = {.number = type.narrow(odd_number(dice_))};
    } else if (value.kind == Kind::kText && !value.text.empty()) {
      const size_t place = dice_.below(value.text.size());
      value.text.replace(place, dice_.below(3), dice_.below(3),
                         static_cast<char>(dice_.below(dice_.percent(70) ? 128 : 256)));
    } else if (value.kind == Kind::kList && !value.parts.empty() && value.parts.size() < 16) {
      value.parts.push_back(Value(dice_.pick(value.parts)));
    } else {
      return false;
    }
    return true;
  }

  void remove(size_t index) {
    const size_t count = dice_.percent(80) ? 1 : 1 + dice_.below(calls().size() - index);
    calls().erase(at(index), at(index + count));
  }

  void repeat(size_t index) {
    const Call copy = calls()[index];
    calls().insert(at(index + 1 + dice_.below(calls().size() - index)), dice_.percent(80) ? 1 : 3,
                   copy);
  }

  void change_task(size_t index) { calls()[index].task = any_task(index); }

  void meddle(program::Meddling& meddling) {
    if (dice_.percent(15)) {
      meddling = {};
    } else if (dice_.percent(60)) {
      meddling.fail_at = any_count();
    } else {
      meddling.pause_at = any_count();
    }
  }

  uint32_t any_count() {
    return static_cast<uint32_t>(1 + dice_.below(dice_.percent(75) ? 3 : 16));
  }

  // Gives the index of a new call on what the one at `index`, or one before it, has made.
  size_t add_user_of_result(size_t index) {
    while (index != 0 && !calls()[index].result) --index;
    if (!calls()[index].result) return index;
    Generator generator(draft_, dice_, index + 1, calls()[index].task);
    generator.add_call_that_takes(*calls()[index].result);
    return generator.position() - 1;
  }

  // While the call is paused or blocked, another thread works on the same things.
  void race(size_t index) {
    const std::vector<program::Variable> variables = variables_of(index);
    Task rival = any_task(index);
    if (rival == calls()[index].task || dice_.percent(15)) {
      static const program::Program kThread =
          program::parse(
              "pid1 = clone(CLONE_VM|CLONE_FS|CLONE_FILES|CLONE_SIGHAND|CLONE_THREAD, "
              "SCRATCH+65536)")
              .take();
      draft_.insert(index, kThread, calls()[index].task);
      rival = calls()[index++].result;
    }
    Generator generator(draft_, dice_, index + 1, rival);
    if (dice_.percent(25)) {
      Call twin = dice_.percent(60) ? calls()[index] : dice_.pick(calls());
      twin.task = rival;
      calls().insert(at(index + 1), std::move(twin));
    } else if (!variables.empty() && dice_.percent(50)) {
      generator.add_call_that_ends(dice_.pick(variables));
    } else {
      do add_related_call(generator, variables);
      while (dice_.percent(25));
    }
    calls()[index].meddling = {
        any_count(), static_cast<uint32_t>(std::max<size_t>(generator.position() - index - 1, 1))};
  }

  Dice& dice_;
  Draft draft_;
};

program::Program parse_or_empty(std::string_view text) {
  Outcome<program::Program> parsed = program::parse(text);
  return parsed.ok() ? parsed.take() : program::Program();
}

template <class F>
std::string attempt(std::string_view text, uint64_t seed, size_t max_size, F change) {
  Dice dice(seed);
  for (int tries = 0; tries < 8; ++tries) {
    Mutator mutator(dice);
    mutator.add(parse_or_empty(text));
    change(mutator, dice);
    if (std::string changed = std::move(mutator).finish(max_size); !changed.empty()) return changed;
  }
  return {};
}

}  // namespace

std::string mutate(std::string_view text, uint64_t seed, size_t max_size) {
  return attempt(text, seed, max_size, [](Mutator& mutator, Dice& dice) {
    do mutator.change();
    while (dice.percent(50));
  });
}

std::string cross(std::string_view first, std::string_view second, uint64_t seed, size_t max_size) {
  // libFuzzer asks for this half the time, which is more than it is worth.
  if (seed % 8 != 0) return mutate(first, seed, max_size);
  return attempt(first, seed, max_size,
                 [&](Mutator& mutator, Dice& /*dice*/) { mutator.splice(parse_or_empty(second)); });
}

}  // namespace cordon::fuzz
