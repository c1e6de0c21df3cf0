#include "tools/cordon/replay/board_file.h"

#include <sys/syscall.h>

#include <algorithm>

#include "platform/base/host_io.h"
#include "tools/fuzz/program/survey.h"

namespace cordon::replay {
namespace {

#include "tools/cordon/replay/guest/recipe.h"
#include "tools/fuzz/program/runtime/board.h"
#include "tools/fuzz/program/runtime/layout.h"

static_assert(kCodeStart == program::kCode.value && kHandlerStart == program::kHandler.value &&
              kRestorerStart == program::kRestorer.value);
static_assert(kScratchStart == program::kScratch.start.value &&
              kScratchSize == program::kScratch.size());
static_assert(kStacksStart == program::kStacks.start.value &&
              kStacksStart + kStackSize == program::stack_of(0).value &&
              kMemoryEnd == program::kBuffers.end.value);
static_assert(kImpatience == program::kImpatienceSignal &&
              kNoValue == static_cast<int64_t>(program::kUnset));
static_assert(int{kTouch} == program::kTouch && int{kReturnTo} == program::kReturnTo);
static_assert(kBoardTasks == program::kMaxTasks && kBoardSteps == program::kMaxCalls &&
              kBoardVariables == program::kMaxVariables);

// Of one step's outputs, so much is kept.
constexpr size_t kMaxOutput = 16 * kKiB;

int64_t word(uint64_t value) { return static_cast<int64_t>(value); }

Sum sum_of(const program::Operand& operand) {
  return {operand.constant, operand.variable ? int64_t{*operand.variable} : int64_t{kNoVariable}};
}

std::vector<Cell> cells_of(const std::vector<program::Slot>& slots) {
  std::vector<Cell> cells;
  cells.reserve(slots.size());
  for (const auto& [address, type, operand] : slots) {
    cells.push_back(
        {word(address.value), word(type->size), type->is_signed ? 1 : 0, sum_of(operand)});
  }
  return cells;
}

Fate fate_of(const Turn& turn, const Actor& actor) {
  using Kind = Fate::Kind;
  Fate fate{.has_blocked = turn.has_blocked != 0, .was_interrupted = turn.was_interrupted != 0};
  if (turn.phase == kReturned && turn.has_died == 0) {
    fate.kind = Kind::kReturned;
    fate.result = turn.result;
  } else if (turn.phase == kSkipped) {
    fate.kind = turn.has_died != 0 ? Kind::kNoTask : Kind::kTaskBusy;
  } else if (turn.has_died != 0) {
    fate.kind = Kind::kDied;
    fate.signal = turn.number == SYS_exit ? 0 : actor.signal;
  } else if (turn.phase != kWaiting) {
    fate.kind = fate.has_blocked ? Kind::kBlocked : Kind::kUnderWay;
  }
  return fate;
}

}  // namespace

BoardFile::BoardFile(const Script& script)
    : contents_(sizeof(Board) + script.steps.size() * sizeof(Recipe)) {
  Board board{.turn_count = static_cast<int>(script.steps.size())};
  for (size_t index = 0; index < script.steps.size(); ++index) {
    const program::Step& step = script.steps[index];
    std::span(board.turns)[index] = {script.omissions[index].empty() ? step.number : kNoCall,
                                     static_cast<int>(step.task), static_cast<int>(step.new_task),
                                     program::short_timeout(script.program.calls[index])};
    add_recipe(index, step);
  }
  copy_bytes(contents_, bytes_of(board));
}

std::string_view BoardFile::path() { return BOARD_PATH; }

size_t BoardFile::append(Bytes bytes) {
  const size_t offset = contents_.size();
  contents_.resize(align_up(offset + bytes.size(), sizeof(uint64_t)));
  copy_bytes(MutableBytes(contents_).subspan(offset), bytes);
  return offset;
}

void BoardFile::add_recipe(size_t index, const program::Step& step) {
  tasks_.push_back(step.task);
  std::vector<Extent>& extents = outputs_.emplace_back();
  std::vector<Copy> copies;
  size_t room = kMaxOutput;
  for (const program::Output& output : step.outputs) {
    const size_t size = std::min(output.range.size(), room);
    room -= size;
    extents.push_back({append(std::vector<std::byte>(size)), size});
    copies.push_back({word(output.range.start.value), word(size), word(extents.back().offset)});
  }
  const auto array = [&](const auto& elements) {
    return Array{word(elements.size()), word(append(std::as_bytes(std::span(elements))))};
  };
  Recipe recipe{
      .data = {word(step.data_address.value), word(step.data.size()), word(append(step.data))},
      .inputs = array(cells_of(step.inputs)),
      .captures = array(cells_of(step.captures)),
      .outputs = array(copies),
      .result = sum_of({0, step.result}).variable};
  std::ranges::transform(step.arguments, std::begin(recipe.arguments), sum_of);
  copy_bytes(MutableBytes(contents_).subspan(sizeof(Board) + index * sizeof(Recipe)),
             bytes_of(recipe));
}

Outcome<Trace> BoardFile::read_trace(int file) const {
  std::vector<std::byte> bytes(contents_.size());
  TRY(host::read_at(file, bytes, 0).context("cannot read the results"));
  const Board board = load<Board>(bytes).value_or(Board{});
  Trace trace{.has_started = board.actors[0].tid != 0};
  if (board.is_finished == 0) {
    trace.end = Trace::End::kCutShort;
    trace.reason = "the director ended early";
  }
  for (size_t index = 0; index < tasks_.size(); ++index) {
    const Turn& turn = std::span(board.turns)[index];
    Fate& fate = trace.fates.emplace_back(fate_of(turn, std::span(board.actors)[tasks_[index]]));
    if (!fate.has_succeeded()) continue;
    for (const auto [offset, size] : outputs_[index]) {
      const Bytes output = Bytes(bytes).subspan(offset, size);
      fate.outputs.emplace_back(output.begin(), output.end());
    }
  }
  return trace;
}

}  // namespace cordon::replay
