#include "sentry/patch/detour.h"

#include <Zydis/Decoder.h>

#include <algorithm>

namespace cordon::sentry {
namespace {

constexpr uint8_t kJump = 0xe9;
constexpr uint8_t kConditionMask = 0x0f;

// These do the same wherever they are, and raise no signal that would name their address.
constexpr std::array kMovable{
    ZYDIS_MNEMONIC_MOV,  ZYDIS_MNEMONIC_MOVZX, ZYDIS_MNEMONIC_MOVSX, ZYDIS_MNEMONIC_MOVSXD,
    ZYDIS_MNEMONIC_LEA,  ZYDIS_MNEMONIC_XOR,   ZYDIS_MNEMONIC_AND,   ZYDIS_MNEMONIC_OR,
    ZYDIS_MNEMONIC_ADD,  ZYDIS_MNEMONIC_SUB,   ZYDIS_MNEMONIC_CMP,   ZYDIS_MNEMONIC_TEST,
    ZYDIS_MNEMONIC_SHL,  ZYDIS_MNEMONIC_SHR,   ZYDIS_MNEMONIC_SAR,   ZYDIS_MNEMONIC_NOP,
    ZYDIS_MNEMONIC_CDQE, ZYDIS_MNEMONIC_PUSH,  ZYDIS_MNEMONIC_POP,
};

struct Instruction {
  Address address;
  ZydisDecodedInstruction decoded;

  [[nodiscard]] Address end() const { return address + decoded.length; }
  [[nodiscard]] std::optional<Address> branch_target() const {
    if (decoded.raw.imm[0].is_relative == 0) return std::nullopt;
    return end() + decoded.raw.imm[0].value.u;
  }
  [[nodiscard]] bool is_conditional_jump() const {
    const int row = decoded.opcode & ~kConditionMask;
    return (decoded.opcode_map == ZYDIS_OPCODE_MAP_DEFAULT && row == 0x70 && decoded.length == 2) ||
           (decoded.opcode_map == ZYDIS_OPCODE_MAP_0F && row == 0x80 && decoded.length == 6);
  }
};

std::optional<Instruction> decode(Bytes code, Address start, Address address) {
  ZydisDecoder decoder;
  ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
  const Bytes rest = code.subspan(address - start);
  Instruction instruction{address};
  if (!ZYAN_SUCCESS(ZydisDecoderDecodeInstruction(&decoder, nullptr, rest.data(), rest.size(),
                                                  &instruction.decoded))) {
    return std::nullopt;
  }
  return instruction;
}

template <class... Values>
std::vector<std::byte> code_of(Values... values) {
  return {static_cast<std::byte>(values)...};
}

std::optional<Approach::Step> as_step(const Instruction& instruction, Bytes code) {
  const ZydisDecodedInstruction& decoded = instruction.decoded;
  if (instruction.is_conditional_jump()) {
    return Approach::Step{code_of(0x0f, 0x80 | (decoded.opcode & kConditionMask), 0, 0, 0, 0),
                          instruction.branch_target(), 2, instruction.address};
  }
  if (std::ranges::count(kMovable, decoded.mnemonic) == 0 || decoded.address_width != 64 ||
      (decoded.attributes & ZYDIS_ATTRIB_HAS_LOCK) != 0) {
    return std::nullopt;
  }
  Approach::Step step{.code = {code.begin(), code.end()}, .origin = instruction.address};
  if ((decoded.attributes & ZYDIS_ATTRIB_IS_RELATIVE) != 0) {
    step.target = instruction.end() + static_cast<uint64_t>(decoded.raw.disp.value);
    step.distance_at = decoded.raw.disp.offset;
  }
  return step;
}

// Writes how far `target` is from `end`, if 32 bits can say that.
bool put_distance(MutableBytes into, Address end, Address target) {
  const auto distance = static_cast<int64_t>(target - end);
  copy_bytes(into, bytes_of(static_cast<int32_t>(distance)));
  return distance >= INT32_MIN && distance <= INT32_MAX;
}

}  // namespace

std::optional<Approach> find_approach(Bytes code, Address start, Address site) {
  Approach approach{.site = site};
  std::vector<Address> targets;
  bool has_site = false;
  for (Address at = start; at - start < code.size();) {
    const auto instruction = decode(code, start, at);
    if (!instruction) return std::nullopt;
    if (const auto target = instruction->branch_target()) targets.push_back(*target);
    const size_t size = instruction->decoded.length;
    if (at == site) has_site = instruction->decoded.mnemonic == ZYDIS_MNEMONIC_SYSCALL && size == 2;
    if (at < site) {
      auto step = as_step(*instruction, code.subspan(at - start, size));
      if (!step || size >= Detour::kJumpSize || approach.steps.size() == Approach::kMaxSteps) {
        approach.steps.clear();
      }
      if (step && (size >= Detour::kJumpSize || !approach.steps.empty())) {
        approach.steps.push_back(std::move(*step));
      }
    }
    at = instruction->end();
  }
  if (!has_site || approach.steps.empty()) return std::nullopt;

  const Range inside{approach.start() + 1,
                     approach.steps.size() > 1 ? approach.steps[1].origin : site};
  if (std::ranges::any_of(targets, [&](Address target) { return inside.contains(target); })) {
    return std::nullopt;
  }
  return approach;
}

std::optional<Detour> plan_detour(const Approach& approach, Address place,
                                  const platform::Platform::Shortcut& shortcut) {
  Detour detour{.jump = {std::byte{kJump}}};
  std::vector<std::byte>& code = detour.trampoline;
  const auto append = [&](Bytes more) { code.insert(code.end(), more.begin(), more.end()); };
  bool reaches =
      put_distance(std::span(detour.jump).subspan(1), approach.start() + Detour::kJumpSize, place);
  const auto append_step = [&](const Approach::Step& step) {
    const size_t distance_at = code.size() + step.distance_at;
    append(step.code);
    if (!step.target) return;
    reaches &=
        put_distance(std::span(code).subspan(distance_at), place + code.size(), *step.target);
  };

  for (const Approach::Step& step : approach.steps) {
    detour.origins.emplace_back(place + code.size(), step.origin);
    append_step(step);
  }
  detour.origins.emplace_back(place + code.size(), approach.site);
  append(shortcut.prologue);
  append_step({code_of(0x48, 0x8d, 0x0d, 0, 0, 0, 0), approach.site, 3});  // lea site(%rip), %rcx
  append(code_of(0xff, 0x25, 0, 0, 0, 0));                                 // jmp *0(%rip)
  append(bytes_of(shortcut.entry));
  if (!reaches || code.size() > Detour::kMaxSize) return std::nullopt;
  return detour;
}

}  // namespace cordon::sentry
