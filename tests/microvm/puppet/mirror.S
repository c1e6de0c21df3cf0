// A shim that answers every call with its number plus its first argument.
.intel_syntax noprefix
.text
.globl _start
_start:
  lea rax, [rax + rdi]
  jmp rcx
