// The runtime's source, which to_c.cpp copies into reproducers. Each piece ends in NUL.

.macro	embed name
	.globl	cordon_runtime_\name
cordon_runtime_\name:
	.incbin	"tools/fuzz/program/runtime/\name\().h"
	.byte	0
.endm

	.section .rodata
	.irp	name, layout, calls, actions, setup, alone, board, tasks, director
	embed	\name
	.endr

	.section .note.GNU-stack, "", @progbits
