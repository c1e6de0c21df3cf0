// The program that the tests load in the sentry's place. It has no library and no relocations.
#include <cerrno>

#include "tests/microvm/puppet/orders.h"

namespace cordon::microvm::puppet {
namespace {

alignas(4096) std::array<uint8_t, kArenaSize> arena;

int64_t call(uint64_t number, const Arguments& arguments) {
  register uint64_t fourth asm("r10") = arguments[3];
  register uint64_t fifth asm("r8") = arguments[4];
  register uint64_t sixth asm("r9") = arguments[5];
  asm volatile("syscall"
               : "+a"(number)
               : "D"(arguments[0]), "S"(arguments[1]), "d"(arguments[2]), "r"(fourth), "r"(fifth),
                 "r"(sixth)
               : "rcx", "r11", "memory");
  return static_cast<int64_t>(number);
}

int64_t foreign_call(uint64_t number, const Arguments& arguments) {
  asm volatile("int $0x80"
               : "+a"(number)
               : "b"(arguments[0]), "c"(arguments[1]), "d"(arguments[2])
               : "memory");
  return static_cast<int64_t>(number);
}

template <class T>
uint64_t address_of(T* object) {
  return reinterpret_cast<uint64_t>(object);
}

void copy(uint64_t to, uint64_t from, uint64_t size) {
  asm volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(size) : : "memory");
}

// A thread ends once the test has closed its socket.
void transfer(Call direction, uint64_t socket, uint64_t buffer, uint64_t size) {
  const Arguments arguments{socket, buffer, size, static_cast<uint64_t>(kAtPosition)};
  const int64_t result = call(static_cast<uint64_t>(direction), arguments);
  if (result == 0 || result == -EPIPE) call(static_cast<uint64_t>(Call::kEndThread), {});
  if (result < 0) __builtin_trap();
}

void repeat(const Order& order, Tally& tally) {
  for (volatile Tally::Row& row : tally.rows) row.count = 0;
  for (uint64_t round = 0; round < order.count; ++round) {
    const int64_t result = call(order.number, order.arguments);
    Tally::Row* row = tally.rows.data();
    while (row->count != 0 && row->result != result) {
      if (++row == tally.rows.end()) __builtin_trap();
    }
    *row = {result, row->count + 1};
  }
}

void flip(const Arguments& arguments) {
  auto& word = *reinterpret_cast<volatile uint64_t*>(arguments[0]);
  while (*reinterpret_cast<volatile uint32_t*>(arguments[3]) == 0) {
    word = arguments[1];
    asm volatile("pause");
    word = arguments[2];
    asm volatile("pause");
  }
}

void obey(const Order& order, Answer& answer) {
  const uint64_t first = order.arguments[0];
  answer.result = 0;
  switch (order.verb) {
    case Verb::kCall: answer.result = call(order.number, order.arguments); break;
    case Verb::kForeignCall: answer.result = foreign_call(order.number, order.arguments); break;
    case Verb::kRepeat: repeat(order, answer.tally); break;
    case Verb::kLoad: copy(address_of(&answer.data), first, order.count); break;
    case Verb::kStore: copy(first, address_of(&order.data), order.count); break;
    case Verb::kFlip: flip(order.arguments); break;
    case Verb::kJump: reinterpret_cast<void (*)()>(first)(); break;
    // NOLINTNEXTLINE(bugprone-branch-clone): it does not read the instructions.
    case Verb::kHalt: asm volatile("hlt"); break;
    case Verb::kWritePort: asm volatile("outb %al, $0x80"); break;
  }
}

[[noreturn, gnu::force_align_arg_pointer]] void serve(uint64_t socket) {
  Order order;
  Answer answer;
  for (;;) {
    transfer(Call::kRead, socket, address_of(&order), sizeof order);
    obey(order, answer);
    const bool has_data = order.verb == Verb::kLoad || order.verb == Verb::kRepeat;
    transfer(Call::kWrite, socket, address_of(&answer),
             has_data ? sizeof answer : sizeof answer.result);
  }
}

}  // namespace

extern "C" [[noreturn]] void start(const uint64_t* stack) {
  // Past the count of arguments, the one argument, and the ends of two lists.
  const uint64_t* auxiliary = stack + 4;
  while (auxiliary[0] != kBootAuxiliary) auxiliary += 2;

  Greeting greeting;
  copy(address_of(&greeting.boot), auxiliary[1], sizeof(Boot));
  greeting.boot_page = {auxiliary[1]};
  greeting.arena = {address_of(&arena)};
  greeting.thread_entry = {address_of(serve)};
  transfer(Call::kWrite, kFirstFile, address_of(&greeting), sizeof greeting);
  serve(kFirstFile);
}

asm(".pushsection .text\n.globl _start\n_start: mov %rsp, %rdi\ncall start\n.popsection");

}  // namespace cordon::microvm::puppet
