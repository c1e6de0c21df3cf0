// What the VM holds when it starts.
#include <elf.h>

#include "tests/microvm/harness.h"

namespace cordon::microvm::test {
namespace {

// The puppet, after `spoil` has changed its header and that of its code.
std::string spoiled(FunctionRef<void(Elf64_Ehdr&, Elf64_Phdr&)> spoil) {
  std::string image = contents_of(PUPPET_PATH);
  auto& header = *reinterpret_cast<Elf64_Ehdr*>(image.data());
  auto* code = reinterpret_cast<Elf64_Phdr*>(image.data() + header.e_phoff);
  while (code->p_type != PT_LOAD || (code->p_flags & PF_X) == 0) ++code;
  spoil(header, *code);
  return image;
}

#define SPOILED(change) \
  spoiled([]([[maybe_unused]] Elf64_Ehdr& file, [[maybe_unused]] Elf64_Phdr& code) { change; })

TEST(Loader, SaysWhatIsWrongWithAnImage) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"#!/bin/sh\n", "it is not a position-independent x86-64 ELF file"},
      {SPOILED(file.e_type = ET_EXEC), "it is not a position-independent x86-64 ELF file"},
      {SPOILED(file.e_phoff = UINT64_MAX), "its program headers are cut short"},
      {SPOILED(file.e_entry = 0), "its entry is not code"},
      {SPOILED(code.p_type = PT_INTERP), "it is not linked statically"},
      {SPOILED(code.p_memsz = UINT64_MAX), "a segment is too large"},
      {SPOILED(code.p_offset = kGiB), "a segment lies outside the file"},
      {SPOILED(++code.p_offset), "a segment is misaligned"},
      {SPOILED(code.p_flags |= PF_W), "a segment is both writable and executable"},
      {SPOILED(++code.p_memsz), "a read-only segment is longer than its bytes"},
      {SPOILED(code.p_vaddr = 0), "its segments overlap"},
  };
  const auto refusal = [](const std::string& part, const std::string& reason) {
    return "exited with status 1: cordon: cannot load the microVM's " + part + ": " + reason + "\n";
  };
  for (const auto& [image, reason] : cases) {
    EXPECT_EQ(Vm::refusal_of({.program = image}), refusal("program", reason));
    EXPECT_EQ(Vm::refusal_of({.shim = image}), refusal("shim", reason));
  }
}

TEST(Loader, PutsEachPartSomewhereNew) {
  Vm one;
  Vm another;
  EXPECT_NE(one.greeting.thread_entry, another.greeting.thread_entry);
  EXPECT_NE(one.greeting.boot_page, another.greeting.boot_page);
  EXPECT_NE(one.boot.heap.start, another.boot.heap.start);
  EXPECT_NE(one.boot.stack.start, another.boot.stack.start);
}

}  // namespace
}  // namespace cordon::microvm::test
