// Embeds the drivers, for interpreter.cpp.

.macro	text name, file
	.globl	\name
\name:
	.incbin	"\file"
	.byte	0
.endm

	.section .rodata
	text	cordon_python_driver, cells.py
	text	cordon_javascript_driver, cells.js
	text	cordon_bash_driver, cells.sh

	.section .note.GNU-stack, "", @progbits
