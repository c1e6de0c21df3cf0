#include "sentry/security/bpf.h"

#include <linux/filter.h>

#include <vector>

#include "platform/base/bytes.h"

namespace cordon::sentry::bpf {
namespace {

bool is_valid_arithmetic(const FilterInstruction& instruction) {
  const bool by_constant = BPF_SRC(instruction.code) == BPF_K;
  switch (BPF_OP(instruction.code)) {
    case BPF_ADD:
    case BPF_SUB:
    case BPF_MUL:
    case BPF_AND:
    case BPF_OR:
    case BPF_XOR: return true;
    case BPF_DIV: return !by_constant || instruction.operand != 0;
    case BPF_LSH:
    case BPF_RSH: return !by_constant || instruction.operand < 32;
    case BPF_NEG: return by_constant;
    default: return false;
  }
}

// `left` is how many instructions follow it.
bool is_valid(const FilterInstruction& instruction, size_t left) {
  const auto [code, if_true, if_false, operand] = instruction;
  if (code > UINT8_MAX) return false;
  if (BPF_CLASS(code) == BPF_ALU) return is_valid_arithmetic(instruction);
  if (code == (BPF_JMP | BPF_JA)) return operand < left;
  if (BPF_CLASS(code) == BPF_JMP) {
    return BPF_OP(code) >= BPF_JEQ && BPF_OP(code) <= BPF_JSET && if_true < left && if_false < left;
  }
  switch (code) {
    case BPF_LD | BPF_ABS: return operand < sizeof(FilteredCall) && operand % 4 == 0;
    case BPF_LD | BPF_MEM:
    case BPF_LDX | BPF_MEM:
    case BPF_ST:
    case BPF_STX: return operand < BPF_MEMWORDS;
    case BPF_LD:
    case BPF_LDX:
    case BPF_LD | BPF_LEN:
    case BPF_LDX | BPF_LEN:
    case BPF_MISC | BPF_TAX:
    case BPF_MISC | BPF_TXA:
    case BPF_RET | BPF_K:
    case BPF_RET | BPF_A: return true;
    default: return false;
  }
}

// Whether each word of scratch memory is stored on every way to a load of it.
bool stores_before_loading(std::span<const FilterInstruction> program) {
  std::vector<uint32_t> stored(program.size() + 1, UINT32_MAX);
  stored[0] = 0;
  for (size_t at = 0; at < program.size(); ++at) {
    const auto [code, if_true, if_false, operand] = program[at];
    uint32_t words = stored[at];
    if (code == BPF_ST || code == BPF_STX) words |= 1U << operand;
    const bool loads = code == (BPF_LD | BPF_MEM) || code == (BPF_LDX | BPF_MEM);
    if (loads && (words >> operand & 1) == 0) return false;
    if (code == (BPF_JMP | BPF_JA)) {
      stored[at + 1 + operand] &= words;
    } else if (BPF_CLASS(code) == BPF_JMP) {
      stored[at + 1 + if_true] &= words;
      stored[at + 1 + if_false] &= words;
    } else {
      stored[at + 1] &= words;
    }
  }
  return true;
}

uint32_t calculate(uint16_t code, uint32_t left, uint32_t right) {
  switch (BPF_OP(code)) {
    case BPF_ADD: return left + right;
    case BPF_SUB: return left - right;
    case BPF_MUL: return left * right;
    case BPF_DIV: return left / right;
    case BPF_AND: return left & right;
    case BPF_OR: return left | right;
    case BPF_XOR: return left ^ right;
    case BPF_LSH: return left << (right & 31);
    case BPF_RSH: return left >> (right & 31);
    default: return 0 - left;
  }
}

bool holds(uint16_t code, uint32_t left, uint32_t right) {
  switch (BPF_OP(code)) {
    case BPF_JEQ: return left == right;
    case BPF_JGT: return left > right;
    case BPF_JGE: return left >= right;
    default: return (left & right) != 0;
  }
}

}  // namespace

bool is_valid(std::span<const FilterInstruction> program) {
  if (program.empty() || BPF_CLASS(program.back().code) != BPF_RET) return false;
  for (size_t at = 0; at < program.size(); ++at) {
    if (!is_valid(program[at], program.size() - at - 1)) return false;
  }
  return stores_before_loading(program);
}

uint32_t run(std::span<const FilterInstruction> program, const FilteredCall& call) {
  uint32_t accumulator = 0;
  uint32_t index = 0;
  std::array<uint32_t, BPF_MEMWORDS> scratch{};
  const auto fetch = [&](uint16_t code, uint32_t operand) -> uint32_t {
    switch (BPF_MODE(code)) {
      case BPF_ABS: return load<uint32_t>(bytes_of(call), operand).value_or(0);
      case BPF_MEM: return scratch[operand];
      case BPF_LEN: return sizeof call;
      default: return operand;
    }
  };
  for (size_t at = 0;; ++at) {
    const auto [code, if_true, if_false, operand] = program[at];
    const uint32_t right = BPF_SRC(code) == BPF_X ? index : operand;
    switch (BPF_CLASS(code)) {
      case BPF_LD: accumulator = fetch(code, operand); break;
      case BPF_LDX: index = fetch(code, operand); break;
      case BPF_ST: scratch[operand] = accumulator; break;
      case BPF_STX: scratch[operand] = index; break;
      case BPF_ALU:
        if (BPF_OP(code) == BPF_DIV && right == 0) return 0;
        accumulator = calculate(code, accumulator, right);
        break;
      case BPF_JMP:
        at += BPF_OP(code) == BPF_JA            ? operand
              : holds(code, accumulator, right) ? if_true
                                                : if_false;
        break;
      case BPF_RET: return BPF_RVAL(code) == BPF_A ? accumulator : operand;
      default:
        if (BPF_MISCOP(code) == BPF_TAX) {
          index = accumulator;
        } else {
          accumulator = index;
        }
    }
  }
}

}  // namespace cordon::sentry::bpf
