// Embeds the guest, for files.cpp.

	.section .rodata
	.globl	cordon_replay_guest_start, cordon_replay_guest_end
cordon_replay_guest_start:
	.incbin	GUEST_FILE
cordon_replay_guest_end:

	.section .note.GNU-stack, "", @progbits
